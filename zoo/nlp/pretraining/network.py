"""BERT with the heads of its pretraining."""

import paddle
from paddle import Tensor, nn

from zoo.kernels import fusion, ops
from zoo.module import Module
from zoo.nlp.encoders.bert import Bert
from zoo.nlp.layers import LayerSpec, activate, first_tokens


class MaskedTokenHead(Module):
    """Its output matrix is the word embedding, so only that layer's bias is here."""

    def __init__(self, spec: LayerSpec, vocabulary_size: int) -> None:
        super().__init__()
        self.spec = spec
        self.transform = nn.Linear(spec.width, spec.width, spec.weights())
        self.norm = nn.LayerNorm(spec.width, spec.norm_epsilon)
        self.bias = self.create_parameter([vocabulary_size], is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(activate(self.transform(x), self.spec.activation))


class PretrainingBert(Module):
    def __init__(self, backbone: Bert, next_sentence: bool = True) -> None:
        super().__init__()
        spec = backbone.spec
        self.backbone = backbone
        self.masked_tokens = MaskedTokenHead(spec, backbone.words.weight.shape[0])
        self.pooler = nn.Linear(spec.width, spec.width, spec.weights()) if next_sentence else None
        self.next_sentence = nn.Linear(spec.width, 2, spec.weights()) if next_sentence else None

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor, positions: Tensor) -> dict[str, Tensor]:
        """All are int64. `positions`, [rows, slots], are the tokens to predict; the others are [rows, length].

        It gives their `states`, [rows * slots, width], and the logits `next_sentence`, [rows, 2]: follows, is random.
        """
        rows, length = ids.shape
        x = self.backbone(ids, segments, mask)
        places = positions + (ops.arange(0, rows, paddle.int64) * length).unsqueeze(1)
        outputs = {"states": self.masked_tokens(paddle.gather(x, places.flatten()))}
        if self.pooler is not None and self.next_sentence is not None:
            outputs["next_sentence"] = self.next_sentence(paddle.tanh(self.pooler(first_tokens(x, rows))))
        return outputs

    def token_logits(self, states: Tensor) -> Tensor:
        """[tokens, width] -> [tokens, vocabulary]"""
        return fusion.table_logits(self.backbone.words.weight, states, self.masked_tokens.bias)

    def token_losses(self, states: Tensor, labels: Tensor) -> Tensor:
        """The cross-entropy of `token_logits`. [tokens, width] and [tokens] -> [tokens]"""
        return fusion.table_cross_entropy(self.backbone.words.weight, states, labels, bias=self.masked_tokens.bias)
