"""A user's language models and translators."""

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

from readers.translation.tokenizers import END, PAD
from zoo.graphs import Graph
from zoo.nlp.language.task import LanguageModelling
from zoo.nlp.translation.architecture import TranslationArchitecture


class BagOfWords(nn.Layer):
    """Sums the embeddings of all the tokens so far. Without `remembers`, only of those that it is given."""

    def __init__(self, vocabulary_size, remembers=True, fault=None):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, 4)
        self.output = nn.Linear(4, vocabulary_size)
        self.remembers = remembers
        self.fault = fault

    def forward(self, tokens, states):
        sums = self.embedding(tokens).cumsum(axis=1)
        if states:
            sums = sums + states[0].unsqueeze(1)
        logits = self.output(sums)
        if self.fault == "no states":
            return logits
        if self.fault == "time first":
            return logits.transpose([1, 0, 2]), []
        if self.fault == "layers first":
            return logits, [sums[None, :, -1]]
        return logits, [sums[:, -1]] if self.remembers else []


class Rare(LanguageModelling):
    """Continues a prompt with its least likely next token."""

    def predict(self, model, inputs):
        found = super().predict(model, inputs)
        if "prompt" in inputs:
            for one in found:
                tokens = type(inputs)({"tokens": np.array([one.prompt.ids])}, paddle.to_tensor)
                one.ids[:] = [int(self.next_tokens(model, tokens)["logits"][0, -1].argmin())]
        return found


class Embeddings(nn.Layer):
    def __init__(self, vocabulary_size, width):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width, PAD)
        self.output = nn.Linear(width, vocabulary_size)


class Summing(TranslationArchitecture):
    """Its state is the sum of the embeddings of the source and of the tokens so far."""

    def build_model(self):
        return Embeddings(self.description.vocabulary_size, **self.config.model.args)

    def loss(self, model, inputs):
        states = self.encode(model, inputs)["past"].unsqueeze(1) + model.embedding(inputs["prefix"]).cumsum(axis=1)
        losses = F.cross_entropy(model.output(states), inputs["target"], ignore_index=PAD, reduction="sum")
        return {"cross_entropy": losses}

    def encode(self, model, inputs):
        return {"past": model.embedding(inputs["source"]).sum(axis=1)}

    def decode_step(self, model, inputs):
        past = inputs["past"] + model.embedding(inputs["tokens"])
        return {"log_probabilities": F.log_softmax(model.output(past)), "next_past": past}

    def graphs(self):
        width = self.config.model.args["width"]
        step = {"tokens": np.ones((2, 3), np.int64), "past": np.zeros((2, 3, width), np.float32)}
        return {
            "encode": Graph({"source": np.ones((2, 5), np.int64)}, {"source": {1: "length"}}, settings=("model",)),
            "decode_step": Graph(step, {"tokens": {1: "beam"}, "past": {1: "beam"}}, settings=("model",)),
        }


class Flattening(Summing):
    def decode_step(self, model, inputs):
        return {name: tensor.flatten(0, 1) for name, tensor in super().decode_step(model, inputs).items()}


class CopyDecoder:
    def __init__(self, source):
        self.rest = source

    def advance(self, tokens, count):
        ids, self.rest = self.rest[:, :1], np.pad(self.rest[:, 1:], ((0, 0), (0, 1)), constant_values=END)
        return np.zeros(ids.shape), ids

    def keep(self, sentences, hypotheses):
        self.rest = self.rest[hypotheses]


class Copying(Summing):
    def decoder(self, model, inputs):
        return CopyDecoder(inputs.host["source"])
