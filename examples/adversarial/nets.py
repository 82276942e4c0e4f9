"""The networks, and the gradient penalty of WGAN-GP (Gulrajani et al., 2017)."""

import paddle
from paddle import Tensor, nn


def _perceptron(in_features: int, hidden: int, out_features: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(in_features, hidden),
        nn.Tanh(),
        nn.Linear(hidden, hidden),
        nn.Tanh(),
        nn.Linear(hidden, out_features),
    )


class Pair(nn.Layer):
    def __init__(self, noise_size: int, hidden: int) -> None:
        super().__init__()
        self.generator = _perceptron(noise_size, hidden, 2)
        self.critic = _perceptron(2, hidden, 1)


def gradient_penalty(critic: nn.Layer, real: Tensor, fake: Tensor) -> Tensor:
    """[N, 2] each -> how far the critic's slope is from 1 at a random point between each pair, [N]"""
    share = paddle.rand([real.shape[0], 1])
    between = (share * real + (1 - share) * fake).detach()
    between.stop_gradient = False
    (slope,) = paddle.grad(critic(between).sum(), between, create_graph=True)
    length = ((slope * slope).sum(axis=1) + 1e-12).sqrt()
    return (length - 1) ** 2
