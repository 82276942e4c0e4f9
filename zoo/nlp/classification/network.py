"""The head that BERT, ERNIE and XLNet are all fine-tuned with."""

import paddle
from paddle import Tensor, nn

from zoo.kernels import ops
from zoo.module import Module
from zoo.nlp.encoders.bert import Bert
from zoo.nlp.encoders.xlnet import XLNet


class TextClassifier(Module):
    def __init__(self, backbone: Bert | XLNet, num_outputs: int) -> None:
        super().__init__()
        spec = backbone.spec
        self.backbone = backbone
        self.pooler = nn.Linear(spec.width, spec.width, spec.weights())
        self.classifier = nn.Linear(spec.width, num_outputs, spec.weights())

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
        """Each is int64, [rows, length]; `mask` is 0 for padding, which is on the right. Returns [rows, outputs]."""
        pooled = paddle.tanh(self.pooler(self.backbone(ids, segments, mask, summary_only=True)))
        return self.classifier(ops.dropout(pooled, self.backbone.spec.dropout, self.training))
