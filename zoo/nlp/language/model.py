"""The LSTM language model of Zaremba, Sutskever and Vinyals (2014)."""

from collections.abc import Sequence

from paddle import Tensor, nn

from zoo.kernels import ops
from zoo.recurrent import LSTMStack


class LanguageModel(nn.Layer):
    def __init__(
        self, vocabulary_size: int, hidden: int, num_layers: int = 2, dropout: float = 0.0, init_scale: float = 0.1
    ) -> None:
        super().__init__()
        uniform = nn.initializer.Uniform(-init_scale, init_scale)
        self.embedding = nn.Embedding(vocabulary_size, hidden, weight_attr=uniform)
        self.dropout = nn.Dropout(dropout)
        self.layers = LSTMStack(hidden, hidden, num_layers, dropout, init_scale)
        self.output = nn.Linear(hidden, vocabulary_size, uniform, uniform)

    def forward(self, tokens: Tensor, states: Sequence[Tensor] = ()) -> tuple[Tensor, list[Tensor]]:
        """[rows, time] -> logits [rows, time, vocabulary], and the states to go on from."""
        x, states = self.layers(self.dropout(self.embedding(tokens.transpose([1, 0]))), states)
        return self.output(ops.transpose(x, [1, 0, 2])), states


def token_losses(logits: Tensor, targets: Tensor) -> Tensor:
    """[rows, time, vocabulary] and [rows, time] -> the negative log-likelihoods [rows, time]."""
    return ops.cross_entropy(logits.astype("float32").flatten(0, 1), targets.flatten()).reshape(targets.shape)
