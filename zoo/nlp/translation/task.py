"""Translation as a task."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from readers.dataset import Batch, Data, Dataset
from readers.order import Order
from readers.scan import Progress
from readers.translation import Languages, read_split, read_training_data
from readers.translation.buckets import Buckets, MixedBuckets, bucket_tokens, find_buckets
from readers.translation.dataset import Sentences
from readers.translation.demo import write_demo
from readers.translation.inputs import Sources
from readers.translation.layout import TranslationLayout
from readers.translation.settings import Side
from readers.translation.tokenizers import WORD_START, Tokenizer
from zoo.errors import CheckpointError
from zoo.forwarding import forward
from zoo.nlp.translation.architecture import TranslationArchitecture, sentence_lengths
from zoo.nlp.translation.config import TranslationExperiment
from zoo.nlp.translation.metric import Bleu
from zoo.nlp.translation.presenter import TranslationPresenter
from zoo.nlp.translation.scoring import score_translations
from zoo.nlp.translation.seq2seq.architecture import Seq2SeqArchitecture
from zoo.nlp.translation.transformer.architecture import TransformerArchitecture
from zoo.task import Scored, Task


class Translation(Task[TranslationExperiment, Languages]):
    config_type = TranslationExperiment
    description_type = Languages
    architectures: ClassVar = {"transformer": TransformerArchitecture, "seq2seq": Seq2SeqArchitecture}
    presenter_type = TranslationPresenter
    score = "bleu"
    unit = "tokens"
    has_fixed_shapes = False
    searches = True
    sample_name = "made-up English and German sentences"

    # An export holds them, so a subclass's own `predict` reaches the model through them.
    encode = forward("architecture", TranslationArchitecture.encode)
    decode_step = forward("architecture", TranslationArchitecture.decode_step)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.description.tokenizer()

    @cached_property
    def _source_tokenizer(self) -> Tokenizer:
        return self.description.tokenizers().source if self.description.source_vocabulary_size else self.tokenizer

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def read(cls, config: TranslationExperiment, path: Path, progress: Progress | None) -> Data[Languages]:
        sides: tuple[Side, ...] = ("source", "target") if config.data.has_two_vocabularies else ("both",)
        for side in sides:
            if config.model.pretrained and TranslationLayout(path, config.data).vocabulary(side=side) is None:
                key, _ = config.data.vocabulary_file(side)
                raise CheckpointError(
                    f"model.pretrained: {config.model.pretrained} is not a translation run, so its vocabulary is "
                    f"unknown; set data.{key}, or give a run. When resuming, give the run that is resumed."
                )
        return cls._with_signature(config, read_training_data(path, config.data, progress))

    @classmethod
    def read_for_fine_tuning(
        cls, config: TranslationExperiment, path: Path, progress: Progress | None, earlier: Mapping[str, Any]
    ) -> Data[Languages]:
        return cls._with_signature(
            config, read_training_data(path, config.data, progress, Languages.model_validate(earlier))
        )

    @classmethod
    def _with_signature(cls, config: TranslationExperiment, data: Data[Languages]) -> Data[Languages]:
        """Adds sacreBLEU's signature to each split, so that it is stored beside every score."""
        signature = {"signature": cls(config, data.description).metric().signature()}
        splits = {name: replace(split, details={**split.details, **signature}) for name, split in data.splits.items()}
        return replace(data, splits=splits)

    @classmethod
    def reference_description(cls, config: TranslationExperiment) -> Languages:
        size = config.data.vocabulary_size
        source_size = config.data.vocabulary_limit("source")[1] if config.data.has_two_vocabularies else None
        return Languages(
            source="en",
            target="de",
            vocabulary_size=size,
            longest=config.data.max_length,
            tokens=tuple(map(str, range(size))),
            source_vocabulary_size=source_size,
            source_tokens=tuple(map(str, range(source_size or 0))),
        )

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Languages]:
        return self._with_signature(self.config, read_split(path, split, self.description, self.config.data, progress))

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return Sources(inputs, self._source_tokenizer, self.config.data)

    def order(self, dataset: Dataset, training: bool) -> Order:
        assert isinstance(dataset, Sentences)
        config = self.config
        if training and config.data.bucket_size:
            return MixedBuckets(dataset.lengths(), config.train.batch_size, config.data.bucket_size, config.seed)
        if training:
            return Buckets(dataset.lengths(), config.train.batch_size, config.seed)
        return Buckets(
            dataset.lengths() + config.decode.extra_length, config.eval.batch_size or config.train.batch_size
        )

    def count(self, batch: Batch) -> int:
        """Rows times the longer side. In decoding that is the longest translation allowed."""
        rows, length = batch["source"].shape
        if "target" not in batch:
            return int(rows * (length + self.config.decode.extra_length))
        return sum((bucket.stop - bucket.start) * longest for bucket, longest in self._buckets(batch))

    def groups(self, batch: Batch) -> list[slice]:
        if "target" not in batch:
            return super().groups(batch)
        return [bucket for bucket, _ in self._buckets(batch)]

    def _buckets(self, batch: Batch) -> list[tuple[slice, int]]:
        """The rows of each of a training batch's buckets, and the length that they are padded to.

        Neighbours of one length stay together, since that adds no padding.
        """
        limit = self.config.data.bucket_size
        if not limit:
            rows, length = batch["source"].shape
            return [(slice(0, rows), max(length, batch["target"].shape[1]))]
        longer_sides = np.maximum(sentence_lengths(batch["source"]), sentence_lengths(batch["target"]))
        buckets = find_buckets(longer_sides, bucket_tokens(self.config.train.batch_size, limit))
        joined = []
        for length, group in itertools.groupby(buckets, lambda rows: int(longer_sides[rows].max())):
            alike = list(group)
            joined.append((slice(alike[0].start, alike[-1].stop), length))
        return joined

    def metric(self) -> Bleu:
        tokens = self.description.tokens
        is_tokenised = bool(tokens) and not any(token.startswith(WORD_START) for token in tokens)
        return Bleu(self.config.metric, self.description.target_script, is_tokenised)

    @classmethod
    def score_file(cls, config: TranslationExperiment, results: Path, path: Path, split: str) -> Scored:
        return score_translations(results, path, split, config)
