"""Translation as a task."""

from __future__ import annotations

import base64
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch, Data, Dataset, repeat_sample
from readers.errors import some
from readers.order import Order
from readers.scan import Progress
from readers.translation import Languages, read_split, read_training_data
from readers.translation.buckets import Buckets, MixedBuckets, bucket_tokens, find_buckets
from readers.translation.dataset import Sentence, Sentences
from readers.translation.demo import write_demo
from readers.translation.inputs import Sources
from readers.translation.layout import TranslationLayout
from readers.translation.tokenizers import PAD, UNKNOWN, WORD_START, Tokenizer
from zoo.errors import CheckpointError
from zoo.exhibits import Case, Exhibit
from zoo.experiment import ModelConfig
from zoo.graphs import Exported, Graph
from zoo.nlp.translation.config import TranslationExperiment
from zoo.nlp.translation.metric import Bleu, Prediction, chrf
from zoo.nlp.translation.search import Decoder, beam_search
from zoo.task import Inputs, Scored, Task

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer


class Translation(Task[TranslationExperiment, Languages]):
    config_type = TranslationExperiment
    description_type = Languages
    score = "bleu"
    unit = "tokens"
    has_fixed_shapes = False
    searches = True
    sample_name = "made-up English and German sentences"

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.description.tokenizer()

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def read(cls, config: TranslationExperiment, path: Path, progress: Progress | None) -> Data[Languages]:
        if config.model.pretrained and TranslationLayout(path, config.data).vocabulary() is None:
            raise CheckpointError(
                f"model.pretrained: {config.model.pretrained} is no translation run, so its vocabulary is unknown; "
                "give a run (to resume, the one that is resumed), or set data.vocabulary."
            )
        return cls._signed(config, read_training_data(path, config.data, progress))

    @classmethod
    def read_for_fine_tuning(
        cls, config: TranslationExperiment, path: Path, progress: Progress | None, earlier: Mapping[str, Any]
    ) -> Data[Languages]:
        return cls._signed(config, read_training_data(path, config.data, progress, Languages.model_validate(earlier)))

    @classmethod
    def _signed(cls, config: TranslationExperiment, data: Data[Languages]) -> Data[Languages]:
        """With sacreBLEU's signature, which so gets stored beside every score."""
        signature = {"signature": cls(config, data.description).metric().signature()}
        splits = {name: replace(split, details={**split.details, **signature}) for name, split in data.splits.items()}
        return replace(data, splits=splits)

    @classmethod
    def reference_description(cls, config: TranslationExperiment) -> Languages:
        size = config.data.vocabulary_size
        tokens = tuple(map(str, range(size)))
        return Languages(source="en", target="de", vocabulary_size=size, longest=config.data.max_length, tokens=tokens)

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Languages]:
        return self._signed(self.config, read_split(path, split, self.description, self.config.data, progress))

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return Sources(inputs, self.tokenizer, self.config.data)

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
        if not self.config.data.bucket_size:
            return int(rows * max(length, batch["target"].shape[1]))
        longest = _longer_sides(batch)
        return sum(len(longest[group]) * int(longest[group].max()) for group in self.groups(batch))

    def groups(self, batch: Batch) -> list[slice]:
        """The buckets of a training batch. Neighbours of one length stay together, since that adds no padding."""
        if "target" not in batch or not (limit := self.config.data.bucket_size):
            return super().groups(batch)
        longest = _longer_sides(batch)
        buckets = find_buckets(longest, bucket_tokens(self.config.train.batch_size, limit))
        alike = (list(run) for _, run in itertools.groupby(buckets, lambda rows: longest[rows].max()))
        return [slice(run[0].start, run[-1].stop) for run in alike]

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """The longest sentences; or, if those would leave much of the batch unused, one more of shorter ones."""
        extra = 0 if training else self.config.decode.extra_length
        longest = (
            min(self.description.longest, self.config.data.max_length) if training else self.config.data.max_length
        )
        length, rows = longest + extra, max(size // (longest + extra), 1)
        shorter = size // (rows + 1)
        # Attention, which grows with the length squared, takes up to a third of the memory.
        if shorter > extra and (rows + 1) * shorter * (2 * length + shorter) > rows * 3 * length**2:
            length, rows = shorter, rows + 1
        ids = np.random.default_rng(0).integers(UNKNOWN, self.description.vocabulary_size, length - extra)
        if training:
            return repeat_sample({"source": ids, "prefix": np.roll(ids, 1), "target": ids}, rows)
        return repeat_sample({"source": ids, "sentence": np.array(Sentence())}, rows)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        ids = partial(rng.integers, UNKNOWN, self.description.vocabulary_size)
        return dict.fromkeys(("source", "prefix", "target"), ids)

    def smaller_input(self) -> dict[str, Any]:
        return {"data.max_length": max(self.description.longest // 2, 2)}

    def build_model(self) -> Layer:
        from zoo.nlp.translation.layers import LayerSpec
        from zoo.nlp.translation.transformer import Transformer

        config = self.config.model
        whole = {"encoder_layers", "decoder_layers", "share_embeddings"}
        spec = config.model_dump(exclude={"name", "norm", *ModelConfig.model_fields, *whole})
        return Transformer(
            self.description.vocabulary_size,
            LayerSpec(pre_norm=config.norm == "pre", **spec),
            **config.model_dump(include=whole),
        )

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {"cross_entropy": float(np.count_nonzero(batch["target"] != PAD))}

    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.loss import smoothed_cross_entropy

        states = model(self._trimmed(inputs, "source", "source"), self._trimmed(inputs, "prefix", "target"))
        labels = self._trimmed(inputs, "target", "target").flatten()
        return {"cross_entropy": smoothed_cross_entropy(model, states, labels, self.config.loss.label_smoothing)}

    def _trimmed(self, inputs: Inputs, name: str, side: str) -> Tensor:
        """Without the padding that only the batch's other buckets need."""
        ids = inputs.host[side]
        length = int(_lengths(ids).max()) if self.config.data.bucket_size else ids.shape[1]
        return inputs[name][:, :length] if length < ids.shape[1] else inputs[name]

    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        """A search depends on values, so it has no trace. This is the encoder and the search's costliest step."""
        from zoo.nlp.translation.decoder import CachedDecoder

        decode, source = self.config.decode, inputs["source"]
        return CachedDecoder(model, source).last_step(decode.beam_size, source.shape[1] + decode.extra_length)

    def predict(self, model: Layer, inputs: Inputs) -> list[Prediction]:
        decode, lengths = self.config.decode, np.count_nonzero(inputs.host["source"] != PAD, axis=1)
        decoder = self._decoder(model, inputs)
        found = beam_search(decoder, lengths + decode.extra_length, decode.beam_size, decode.length_penalty)
        return [
            Prediction(self.tokenizer.decode(best.ids), best.score, sentence)
            if length > 1
            else Prediction("", 0.0, sentence)  # a blank line stays blank
            for best, length, sentence in zip(found, lengths, inputs.host["sentence"].tolist(), strict=True)
        ]

    def _decoder(self, model: Layer, inputs: Inputs) -> Decoder:
        from zoo.nlp.translation.decoder import CachedDecoder
        from zoo.nlp.translation.stateless import HostDecoder

        if isinstance(model, Exported):
            return HostDecoder(partial(self.decode_step, model), inputs.host["source"], self.encode(model, inputs))
        return CachedDecoder(model, inputs["source"])

    def encode(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.stateless import encode

        return encode(model, inputs["source"])

    def decode_step(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.translation.stateless import decode_step

        return decode_step(model, inputs["source"], inputs["memory"], inputs["tokens"], inputs["past"])

    def graphs(self) -> dict[str, Graph]:
        config, source = self.config.model, np.full((2, 5), UNKNOWN, np.int64)
        slots, head_width = (2 * config.decoder_layers, config.heads), config.width // config.heads
        example: Batch = {
            "source": source,
            "memory": np.zeros((2, *slots, 5, head_width), np.float32),
            "tokens": np.full((2, 3), UNKNOWN, np.int64),
            "past": np.zeros((2, 3, *slots, 4, head_width), np.float32),
        }
        axes = {"source": {1: "length"}, "memory": {3: "length"}, "tokens": {1: "beam"}, "past": {1: "beam", 4: "step"}}
        return {
            "encode": Graph({"source": source}, axes, settings=("model",)),
            "decode_step": Graph(example, axes, settings=("model",)),
        }

    def export_files(self) -> dict[str, bytes]:
        files = {"tokens.json": json.dumps(self.tokenizer.tokens, ensure_ascii=False).encode()}
        if self.description.sentencepiece:
            files["sentencepiece.model"] = base64.b64decode(self.description.sentencepiece)
        return files

    def metric(self) -> Bleu:
        tokens = self.description.tokens
        is_tokenised = bool(tokens) and not any(token.startswith(WORD_START) for token in tokens)
        return Bleu(self.config.metric, self.description.target_script, is_tokenised)

    @classmethod
    def score_file(cls, config: TranslationExperiment, results: Path, path: Path, split: str) -> Scored:
        from zoo.nlp.translation.scoring import score_translations

        return score_translations(results, path, split, config)

    def report(self, prediction: Prediction) -> dict[str, Any]:
        sentence = prediction.sentence
        return {
            "source": sentence.text,
            "translation": prediction.text,
            "score": prediction.score,
            "unknown": list(dict.fromkeys(self.tokenizer.unknown(sentence.text))),
            "cut": sentence.is_cut,
        }

    def headline(self, report: Mapping[str, Any]) -> str:
        unknown = f"  [not in the vocabulary: {some(report['unknown'])}]" if report["unknown"] else ""
        return f"{report['translation']}{unknown}{'  [source cut to data.max_length]' * report['cut']}"

    def mistakes(self, predictions: Sequence[Prediction], batch: Batch) -> list[float]:
        return [100 - score for score in chrf(predictions)]

    def exhibit(self, case: Case) -> Exhibit:
        ids, found = case.sample["source"], case.prediction
        texts = {"Source": self.tokenizer.decode(ids[ids != PAD][:-1].tolist()), "Reference": found.sentence.reference}
        return Exhibit(notes={**texts, "Translation": found.text, "chrF": f"{chrf([found])[0]:.1f}"})

    def write_reports(self, reports: Sequence[Mapping[str, Any]], folder: Path) -> None:
        lines = (f"{report.get('translation', '')}\n" for report in reports)
        (folder / "translations.txt").write_bytes("".join(lines).encode())


def _lengths(ids: np.ndarray) -> np.ndarray:
    """Of each row, up to its last token that is not padding."""
    return np.asarray(ids.shape[1] - (ids[:, ::-1] != PAD).argmax(axis=1))


def _longer_sides(batch: Batch) -> np.ndarray:
    return np.asarray(np.maximum(_lengths(batch["source"]), _lengths(batch["target"])))
