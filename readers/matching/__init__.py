"""Pairs of a query and its match, in TSV, CSV or JSON Lines."""

from readers.matching.description import PairDescription
from readers.matching.read import read_split, read_training_data
from readers.matching.settings import MatchingDataConfig
from readers.matching.terms import TermHasher

__all__ = ["MatchingDataConfig", "PairDescription", "TermHasher", "read_split", "read_training_data"]
