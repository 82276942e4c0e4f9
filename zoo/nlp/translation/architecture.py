"""What every model of translation shares: batches of padded sentences, and beam search over a `Decoder`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.dataset import Batch, repeat_sample
from readers.translation import Languages
from readers.translation.dataset import Sentence, pad, training_sample
from readers.translation.tokenizers import PAD, UNKNOWN, SentencePieces, Tokenizer
from zoo.architecture import Architecture, Inputs, LossSum, Method, ModelT, add_losses
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.graphs import Graph
from zoo.nlp.translation.config import TranslationExperiment
from zoo.nlp.translation.metric import TranslatedSentence
from zoo.nlp.translation.search import Decoder, StepDecoder, beam_search

if TYPE_CHECKING:
    from paddle import Tensor

TranslationExperimentT = TypeVar("TranslationExperimentT", bound=TranslationExperiment)
ArrayT = TypeVar("ArrayT")
_SEARCHED_PER_SCORED = 4  # tokens of a search that take about the memory of one token's logits


def sentence_lengths(ids: np.ndarray) -> np.ndarray:
    """Of each row, up to its last token that is not padding."""
    return np.asarray(ids.shape[1] - (ids[:, ::-1] != PAD).argmax(axis=1))


def _reference_batches(batch: Batch, max_tokens: int) -> Iterator[Batch]:
    """An evaluation's sentences as training batches of at most `max_tokens`, or else of one pair."""
    sources = (ids[:length] for ids, length in zip(batch["source"], sentence_lengths(batch["source"]), strict=True))
    samples = [
        training_sample(source, np.array(sentence.target, np.int64))
        for source, sentence in zip(sources, batch["sentence"].tolist(), strict=True)
    ]
    longest = max(len(ids) for sample in samples for ids in sample.values())
    rows = max(max_tokens // longest, 1)
    for start in range(0, len(samples), rows):
        yield {name: pad([sample[name] for sample in samples[start : start + rows]]) for name in samples[0]}


class TranslationArchitecture(Architecture[TranslationExperimentT, Languages, ModelT]):
    """A subclass writes `build_model`, `loss`, `encode` and `decode_step`, and for an export `graphs`.

    In place of `encode` and `decode_step`, it may write `decoder` and `infer`.
    `loss` reads `source`, `target` and `prefix`, which is the target behind a start token. All are [rows, length], and
    padded with `PAD`. It returns `cross_entropy`, summed over the target's tokens.
    """

    config_type: ClassVar[type[Experiment]] = TranslationExperiment
    _uses_graphs = False  # true for an export, which has only `encode` and `decode_step`

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.description.tokenizer()

    # Training

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        target = batch["target"]
        count = len(target) if self.config.loss.per == "sentence" else np.count_nonzero(target != PAD)
        return {"cross_entropy": float(count)}

    def trimmed(self, inputs: Inputs, name: str) -> Tensor:
        """`inputs[name]` without the padding that only the batch's other buckets need."""
        ids = inputs.host["target" if name == "prefix" else name]  # a prefix starts with `PAD`
        length = int(sentence_lengths(ids).max()) if self.config.data.bucket_size else ids.shape[1]
        return inputs[name][:, :length] if length < ids.shape[1] else inputs[name]

    def validation_loss(self, model: ModelT, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        """Of the references, with teacher forcing. Memory is planned for the search, so it takes a part at a time."""
        rows, length = inputs.host["source"].shape
        max_tokens = rows * (length + self.config.decode.extra_length) // _SEARCHED_PER_SCORED
        batches = _reference_batches(inputs.host, max_tokens)
        return add_losses(self.loss_sums(model, inputs.with_host(batch)) for batch in batches)

    # Prediction

    def encode(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """From `source` to what `decode_step` reads of it, and the first `past`. Each has a row per sentence."""
        raise self._lacks("encode")

    def first_past(self, encoded: Mapping[str, np.ndarray]) -> np.ndarray:
        """The decoder's state before its first token, [sentences, ...]."""
        return self._past_of(encoded)

    def _past_of(self, encoded: Mapping[str, ArrayT]) -> ArrayT:
        if "past" not in encoded:
            raise ConfigError(
                f"model.name: `encode` of {self.config.model.name} gave no `past`; add the decoder's first state."
            )
        return encoded["past"]

    def decode_step(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """Append `tokens`, [sentences, beam], to the hypotheses whose state is `past`, [sentences, beam, ...].

        The inputs also hold `source`, and the other outputs of `encode`. Returns `log_probabilities` of the next token,
        [sentences, beam, vocabulary], and the `next_past`.
        """
        raise self._lacks("decode_step")

    def decoder(self, model: ModelT, inputs: Inputs) -> Decoder:
        """For the sentences of `source`. This one reaches the model only through `encode` and `decode_step`."""
        encoded = {name: tensor.numpy() for name, tensor in self.encode(model, inputs).items()}
        by_sentence = {"source": inputs.host["source"], **encoded}
        return StepDecoder(partial(self._checked_step, model), by_sentence, self.first_past(encoded))

    def _checked_step(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        outputs = self.decode_step(model, inputs)
        shapes = {name: list(tensor.shape) for name, tensor in outputs.items()}
        beams = list(inputs.host["tokens"].shape)
        expected = [*beams, self.description.vocabulary_size]
        if shapes.get("log_probabilities") != expected or shapes.get("next_past", [])[:2] != beams:
            raise ConfigError(
                f"model.name: `decode_step` of {self.config.model.name} gave {shapes}; it must give "
                f"`log_probabilities` of shape {expected}, and a `next_past` whose shape starts with {beams}."
            )
        return outputs

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """A search depends on values, so it has no trace. Memory is planned from the encoder and one step instead."""
        import paddle

        beam_size = self.config.decode.beam_size
        encoded = self.encode(model, inputs)
        step = Inputs(inputs.host, paddle.to_tensor)
        step.tensors.update(encoded, source=inputs["source"])
        step.tensors["tokens"] = paddle.full([inputs["source"].shape[0], beam_size], PAD, "int64")
        step.tensors["past"] = paddle.stack([self._past_of(encoded)] * beam_size, axis=1)
        return {**encoded, **self.decode_step(model, step)}

    def predict(self, model: ModelT, inputs: Inputs) -> list[TranslatedSentence]:
        """For each sentence, the best text that the search finds, and its score."""
        decode = self.config.decode
        lengths = np.count_nonzero(inputs.host["source"] != PAD, axis=1)
        decoder = self.decoder(model, inputs)
        found = beam_search(decoder, lengths + decode.extra_length, decode.beam_size, decode.length_penalty)
        predictions = []
        for best, length, sentence in zip(found, lengths, inputs.host["sentence"].tolist(), strict=True):
            if length > 1:
                predictions.append(TranslatedSentence(self.tokenizer.decode(best.ids), best.score, sentence))
            else:  # a blank line stays blank
                predictions.append(TranslatedSentence("", 0.0, sentence))
        return predictions

    # Export

    def graphs(self) -> dict[str, Graph]:
        """`encode` and `decode_step`, whose examples only the subclass can shape."""
        raise self._lacks("graphs")

    def use_graphs(self, graphs: Mapping[str, Method]) -> None:
        super().use_graphs(graphs)
        self._uses_graphs = True

    def export_files(self) -> dict[str, bytes]:
        tokenizers = self.description.tokenizers()
        by_prefix = {"": tokenizers.target} | ({} if tokenizers.is_shared else {"source_": tokenizers.source})
        files = {}
        for prefix, tokenizer in by_prefix.items():
            files[f"{prefix}tokens.json"] = json.dumps(tokenizer.tokens, ensure_ascii=False).encode()
            if isinstance(tokenizer, SentencePieces):
                files[f"{prefix}sentencepiece.model"] = tokenizer.model
        return files

    # Synthetic batches

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        """The longest sentences; or, if those would leave much of the batch unused, one more of shorter ones."""
        extra = 0 if training else self.config.decode.extra_length
        longest = self.config.data.max_length
        if training:
            longest = min(self.description.longest, longest)
        length = longest + extra
        rows = max(size // length, 1)
        shorter = size // (rows + 1)
        # Attention, which grows with the length squared, takes up to a third of the memory.
        if shorter > extra and (rows + 1) * shorter * (2 * length + shorter) > rows * 3 * length**2:
            length = shorter
            rows = rows + 1
        ids = np.random.default_rng(0).integers(UNKNOWN, min(self.description.vocabulary_sizes), length - extra)
        if training:
            return repeat_sample({"source": ids, "prefix": np.roll(ids, 1), "target": ids}, rows)
        return repeat_sample({"source": ids, "sentence": np.array(Sentence())}, rows)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        source, target = (partial(rng.integers, UNKNOWN, size) for size in self.description.vocabulary_sizes)
        return {"source": source, "prefix": target, "target": target}

    def smaller_input(self) -> dict[str, Any]:
        return {"data.max_length": max(self.description.longest // 2, 2)}
