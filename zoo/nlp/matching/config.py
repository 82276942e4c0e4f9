"""The settings of text matching."""

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from readers.matching import MatchingDataConfig, TermHasher
from readers.settings import Config
from zoo.experiment import Experiment, ModelConfig

_MAX_ROWS = 2**31 - 1  # a batch's ids are int32


class PyramidConfig(ModelConfig):
    name: str = Field("pyramid_dnn", description="`pyramid_dnn`, or an architecture of your own.")
    width: PositiveInt = Field(256, description="Size of a text's embedding vector.")
    term_rows: int = Field(
        750_000, ge=2, le=_MAX_ROWS, description="Rows of the embedding table that words and phrases are hashed into."
    )
    ngram_rows: int = Field(
        12_000_000, ge=1, le=_MAX_ROWS, description="Rows of the embedding table that n-grams are hashed into."
    )
    hashes: PositiveInt = Field(
        16, description="Number of hashes for each n-gram. Their rows are concatenated into the n-gram's vector."
    )
    longest_ngram: int = Field(4, ge=2, le=16, description="The longest n-gram, in terms. The shortest has 2.")
    phrases: bool = Field(True, description="Also read a text as phrases, besides words or Chinese characters.")
    symmetric: bool = Field(
        False, description="Queries and matches share one projection layer. This suits paraphrases."
    )
    table_range: PositiveFloat | None = Field(
        None,
        description="The tables are initialised uniformly between minus and plus this value. Unset: sqrt(6 / (`width` "
        "x `term_rows`)).",
    )
    sparse: bool = Field(True, description="Sparse gradients: update only the rows that a batch looks up.")

    @model_validator(mode="after")
    def _divides(self) -> "PyramidConfig":
        if self.width % self.hashes:
            raise ValueError("model.width must be a multiple of model.hashes; change one of them")
        return self


class MarginConfig(Config):
    margin: float = Field(
        0.1,
        gt=0,
        le=2,
        description="Margin of the hinge loss: how far a match's cosine similarity should exceed a negative's.",
    )


class MatchingExperiment(Experiment):
    model: PyramidConfig = PyramidConfig()
    data: MatchingDataConfig = MatchingDataConfig()
    loss: MarginConfig = MarginConfig()

    @property
    def hasher(self) -> TermHasher:
        model = self.model
        sizes = (model.term_rows, model.ngram_rows, model.hashes, model.longest_ngram)
        return TermHasher(*sizes, model.phrases, self.data.max_length)
