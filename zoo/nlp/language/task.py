"""Language modelling as a task."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.corpus.demo import write_demo
from readers.corpus.prompts import Prompt, Prompts
from readers.corpus.read import ROLES, Language, read_split, read_training_data
from readers.corpus.streams import Streams, TokenWindows
from readers.dataset import Batch, Data, Dataset, num_rows, repeat_sample
from readers.errors import some
from readers.order import Order
from readers.scan import Progress
from readers.text.vocabulary import Vocabulary
from zoo.exhibits import Case, Exhibit
from zoo.graphs import Graph
from zoo.nlp.language.config import LanguageExperiment
from zoo.nlp.language.exhibit import exhibit, spell
from zoo.nlp.language.metric import Perplexity, perplexity
from zoo.task import Inputs, Task, WeightPlan

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

_NUM_IMPROVISED, _MAX_IMPROVISED = 2, 60  # texts in a report, and their tokens


@dataclass(frozen=True)
class Continuation:
    prompt: Prompt
    ids: list[int]


class LanguageModelling(Task[LanguageExperiment, Language]):
    config_type = LanguageExperiment
    description_type = Language
    score = "perplexity"
    higher_is_better = False
    unit = "windows"
    sample_name = "made-up sentences about animals"

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.description.vocabulary)

    @classmethod
    def write_sample(cls, folder: Path) -> None:
        write_demo(folder)

    @classmethod
    def read(cls, config: LanguageExperiment, path: Path, progress: Progress | None) -> Data[Language]:
        return read_training_data(path, config.data)

    @classmethod
    def reference_description(cls, config: LanguageExperiment) -> Language:
        size = config.data.max_vocabulary
        vocabulary = Vocabulary.from_counts(dict.fromkeys(map(str, range(size)), 1), ROLES, size)
        return Language(unit=config.data.unit, vocabulary=vocabulary.tokens)

    def read_split(self, path: Path, split: str, progress: Progress | None) -> Data[Language]:
        return read_split(path, split, self.description, self.config.data)

    def read_inputs(self, inputs: Sequence[Any]) -> Dataset:
        return Prompts(inputs, self.vocabulary, self.description.unit, self.config.data)

    def order(self, dataset: Dataset, training: bool) -> Order:
        """Training batches all have the same rows, so a row's state always stays with the same rank."""
        if not isinstance(dataset, TokenWindows):
            return super().order(dataset, training)
        size = self.config.train.batch_size
        return Streams(len(dataset), size if training else self.config.eval.batch_size or size, drop_last=training)

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        window, rng = self.config.data.window, np.random.default_rng(0)
        tokens = rng.integers(len(self.vocabulary), size=window)
        return repeat_sample(TokenWindows(tokens, window, self.vocabulary.special("end")).load(0, rng), size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        return dict.fromkeys(("tokens", "targets"), partial(rng.integers, len(self.vocabulary)))

    def smaller_input(self) -> dict[str, Any]:
        return {"data.window": self.config.data.window // 2} if self.config.data.window > 1 else {}

    def build_model(self) -> Layer:
        from zoo.nlp.language.model import LanguageModel

        config = self.config.model
        return LanguageModel(len(self.vocabulary), config.hidden, config.num_layers, config.dropout, config.init_scale)

    def plan_weights(self, model: Layer, names: Collection[str]) -> WeightPlan:
        return WeightPlan(head=("embedding.", "output."))

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """The published rates and clipping are for a loss that is summed over time and averaged over the rows."""
        return {"window": num_rows(batch)}

    def loss(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        return {"window": self.infer(model, inputs)["loss"].sum()}

    def infer(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        from zoo.nlp.language.model import token_losses

        losses = token_losses(self.next_tokens(model, inputs)["logits"], inputs["targets"]) * inputs["mask"]
        return {"loss": losses.sum(axis=1), "tokens": inputs["mask"].sum(axis=1), "token_losses": losses}

    def next_tokens(self, model: Layer, inputs: Inputs) -> dict[str, Tensor]:
        """The logits of what follows each token, [rows, time, vocabulary]."""
        names = [f"{kind}_{layer}" for layer in range(self.config.model.num_layers) for kind in ("hidden", "cell")]
        logits, states = model(inputs["tokens"], [inputs.carry[name] for name in names] if inputs.carry else ())
        inputs.carry.update(zip(names, states, strict=True))
        return {"logits": logits}

    def graphs(self) -> dict[str, Graph]:
        example = self.synthetic_batch(2, training=False)
        return {"next_tokens": Graph(example, {"tokens": {1: "time"}}, settings=("model",))}

    def predict(self, model: Layer, inputs: Inputs) -> Sequence[Any]:
        if "prompt" not in inputs:
            return super().predict(model, inputs)
        from zoo.nlp.language.generate import continue_prompt

        arguments = (self.config.generate, self.vocabulary.special("unknown"), self.config.data.window)
        read = partial(self.next_tokens, model)
        return [Continuation(prompt, continue_prompt(read, prompt, *arguments)) for prompt in inputs.host["prompt"]]

    def metric(self) -> Perplexity:
        return Perplexity(self.description)

    def report(self, prediction: Any) -> dict[str, Any]:
        if not isinstance(prediction, Continuation):
            return {"perplexity": perplexity(float(prediction["loss"] / prediction["tokens"]))}
        text = spell(prediction.ids, self.vocabulary, self.description.unit)
        return {"prompt": prediction.prompt.text, "text": text, "unknown": prediction.prompt.unknown}

    def mistakes(self, predictions: Sequence[Any], batch: Batch) -> list[float]:
        return [float(one["loss"] / one["tokens"]) for one in predictions]

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self.vocabulary, self.description.unit)

    def improvise(self, model: Layer) -> list[Exhibit]:
        import paddle

        prompts = [Prompt("", [self.vocabulary.special("end")], [], seed) for seed in range(_NUM_IMPROVISED)]
        brief = self.config.generate.model_copy(update={"length": min(self.config.generate.length, _MAX_IMPROVISED)})
        task = type(self)(self.config.model_copy(update={"generate": brief}), self.description)
        with paddle.no_grad():
            made = task.predict(model, Inputs({"prompt": np.array(prompts)}, paddle.to_tensor))
        return [Exhibit(notes={"Text": spell(one.ids, self.vocabulary, self.description.unit, " ¶ ")}) for one in made]

    def headline(self, report: Mapping[str, Any]) -> str:
        unknown = f" (not in the vocabulary: {some(report['unknown'])})" if report["unknown"] else ""
        return json.dumps(report["text"], ensure_ascii=False) + unknown
