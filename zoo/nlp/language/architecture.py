"""What every language model shares: the loss, the state that is carried along a text, and sampling."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.corpus.prompts import Prompt
from readers.corpus.read import Language
from readers.corpus.streams import TokenWindows
from readers.dataset import Batch, num_rows, repeat_sample
from readers.text.vocabulary import Unit, Vocabulary, join_tokens
from zoo.architecture import Architecture, Inputs, LossSum, ModelT
from zoo.errors import ConfigError
from zoo.exhibits import Exhibit
from zoo.experiment import Experiment
from zoo.graphs import Graph
from zoo.nlp.language.config import GenerateConfig, LanguageExperiment
from zoo.runtime.imports import construct, import_class

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

LanguageExperimentT = TypeVar("LanguageExperimentT", bound=LanguageExperiment)
_NUM_TEXTS_IN_REPORT = 2
_MAX_TOKENS_IN_REPORT = 60


@dataclass(frozen=True)
class Continuation:
    prompt: Prompt
    ids: list[int]


def spell(ids: Iterable[int], vocabulary: Vocabulary, unit: Unit, line_end: str = "\n") -> str:
    end = vocabulary.special("end")
    pieces = []
    for is_end, run in itertools.groupby(ids, lambda index: index == end):
        tokens = vocabulary.decode(run)
        pieces.append(line_end * len(tokens) if is_end else join_tokens(tokens, unit))
    return "".join(pieces)


def draw(logits: np.ndarray, config: GenerateConfig, unknown_id: int, rng: np.random.Generator) -> int:
    if not np.isfinite(logits).all():
        raise FloatingPointError("the model's logits are not finite")
    scores = logits.astype(np.float64)
    if not config.allow_unknown:
        scores[unknown_id] = -np.inf
    if config.top_k is not None:
        scores[np.argsort(-scores, kind="stable")[config.top_k :]] = -np.inf
    # The largest of logits / temperature plus Gumbel noise is a draw from their softmax.
    return int(np.argmax(scores + config.temperature * rng.gumbel(size=len(scores))))


class LanguageArchitecture(Architecture[LanguageExperimentT, Language, ModelT]):
    """A subclass writes `build_model`.

    Its network is called with tokens, [rows, time], and the states that it last returned: none at the start of a text.
    It returns logits, [rows, time, vocabulary], and a list of states with a row for each of the tokens'. The list is
    empty if it remembers nothing. A subclass whose network is called in another way writes `next_tokens` too.
    """

    config_type: ClassVar[type[Experiment]] = LanguageExperiment

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.description.vocabulary)

    def state_name(self, index: int) -> str:
        """What checkpoints and exports call the state at this place of the list."""
        return str(index)

    def next_tokens(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        """The `logits` of what follows each token, [rows, time, vocabulary]. The states go through `inputs.carry`."""
        import paddle

        outputs = model(inputs["tokens"], self._states(inputs))
        if paddle.in_dynamic_mode():  # a graph's sizes are unknown
            self._check_outputs(outputs, inputs["tokens"])
        logits, states = outputs
        self._carry(inputs, states)
        return {"logits": logits}

    def _states(self, inputs: Inputs) -> list[Tensor]:
        return [inputs.carry[self.state_name(index)] for index in range(len(inputs.carry))]

    def _carry(self, inputs: Inputs, states: Sequence[Tensor]) -> None:
        inputs.carry.update({self.state_name(index): state for index, state in enumerate(states)})

    def _check_outputs(self, outputs: Any, tokens: Tensor) -> None:
        import paddle

        source = f"model.name: {self.config.model.name}"
        is_pair = isinstance(outputs, tuple | list) and len(outputs) == 2 and isinstance(outputs[1], tuple | list)
        if not is_pair or not all(isinstance(tensor, paddle.Tensor) for tensor in (outputs[0], *outputs[1])):
            raise ConfigError(f"{source} must return logits and a list of state tensors, which may be empty.")
        logits, states = outputs
        expected = [*tokens.shape, len(self.vocabulary)]
        if list(logits.shape) != expected:
            raise ConfigError(
                f"{source} gave logits of shape {list(logits.shape)}; "
                f"it must give [batch, time, vocabulary], here {expected}."
            )
        for state in states:
            if list(state.shape[:1]) != expected[:1]:
                raise ConfigError(
                    f"{source} gave a state of shape {list(state.shape)}; its first axis must be the batch, here "
                    f"{expected[0]}."
                )

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """The published learning rates and clipping assume a loss summed over time and averaged over the batch."""
        return {"window": num_rows(batch)}

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        return {"window": self.infer(model, inputs)["loss"].sum()}

    def validation_loss(self, model: ModelT, inputs: Inputs, predictions: Sequence[Any]) -> dict[str, LossSum]:
        """Of a whole window, as in training. The text's last one counts only with the share that is not padding."""
        if not self.inherits(LanguageArchitecture, "loss", "loss_weights", "updates", "predict"):
            return super().validation_loss(model, inputs, predictions)
        mask = inputs.host["mask"]
        total = sum(float(one["loss"]) for one in predictions)
        return {"window": LossSum(total, np.count_nonzero(mask) / mask.shape[1])}

    def token_losses(self, model: ModelT, inputs: Inputs) -> Tensor:
        """The cross-entropy of each target, [rows, time]. The states go through `inputs.carry`."""
        from zoo.kernels import ops

        logits = self.next_tokens(model, inputs)["logits"].astype("float32")
        targets = inputs["targets"]
        return ops.cross_entropy(logits.flatten(0, 1), targets.flatten()).reshape(targets.shape)

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        losses = self.token_losses(model, inputs) * inputs["mask"]
        return {"loss": losses.sum(axis=1), "tokens": inputs["mask"].sum(axis=1), "token_losses": losses}

    def predict(self, model: ModelT, inputs: Inputs) -> Sequence[Any]:
        """A `Continuation` for each `prompt` of a user. In an evaluation, the outputs of `infer` for each window."""
        if "prompt" not in inputs:
            return super().predict(model, inputs)
        prompts = inputs.host["prompt"]
        lengths = inputs.host.get("length", [self.config.generate.length] * len(prompts))
        return [self._continue(model, prompt, length) for prompt, length in zip(prompts, lengths, strict=True)]

    def _continue(self, model: ModelT, prompt: Prompt, length: int) -> Continuation:
        """The prompt is read a window at a time, so its length does not change the memory needed."""
        import paddle

        window = self.config.data.window
        rng = np.random.default_rng(prompt.seed)
        states: dict[str, Tensor] = {}

        def read(tokens: list[int]) -> Tensor:
            inputs = Inputs({"tokens": np.array([tokens], np.int64)}, paddle.to_tensor, states)
            return self.next_tokens(model, inputs)["logits"]

        ids = list(prompt.ids)
        num_read = 0
        for _ in range(length):
            for start in range(num_read, len(ids), window):
                logits = read(ids[start : start + window])
            num_read = len(ids)
            if not states:  # a network that remembers nothing must see the whole window again
                logits = read(ids[-window:])
            ids.append(draw(logits[0, -1].numpy(), self.config.generate, self.vocabulary.special("unknown"), rng))
        return Continuation(prompt, ids[len(prompt.ids) :])

    def generate(self, model: ModelT) -> list[Exhibit]:
        import paddle

        prompts = [Prompt("", [self.vocabulary.special("end")], [], seed) for seed in range(_NUM_TEXTS_IN_REPORT)]
        length = min(self.config.generate.length, _MAX_TOKENS_IN_REPORT)
        batch = {"prompt": np.array(prompts), "length": np.full(len(prompts), length)}
        with paddle.no_grad():
            made = self.predict(model, Inputs(batch, paddle.to_tensor))
        return [Exhibit(notes={"Text": spell(one.ids, self.vocabulary, self.description.unit, " ¶ ")}) for one in made]

    def graphs(self) -> dict[str, Graph]:
        example = self.synthetic_batch(2, training=False)
        return {"next_tokens": Graph(example, {"tokens": {1: "time"}}, settings=("model",))}

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        window = self.config.data.window
        rng = np.random.default_rng(0)
        tokens = rng.integers(len(self.vocabulary), size=window)
        return repeat_sample(TokenWindows(tokens, window, self.vocabulary.special("end")).load(0, rng), size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        return dict.fromkeys(("tokens", "targets"), partial(rng.integers, len(self.vocabulary)))

    def smaller_input(self) -> dict[str, Any]:
        return {"data.window": self.config.data.window // 2} if self.config.data.window > 1 else {}


class LanguageNetworkArchitecture(LanguageArchitecture[LanguageExperiment, "Layer"]):
    """Runs a user's plain network."""

    def build_model(self) -> Layer:
        from paddle.nn import Layer

        config = self.config.model
        given = {"vocabulary_size": len(self.vocabulary)}
        return construct(import_class(config.name, Layer, "model.name"), config.name, given, config.args)
