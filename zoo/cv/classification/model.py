"""From settings to a network, and its loss."""

import inspect

import paddle
from paddle import Tensor, nn

from zoo.cv.backbones import VGG, resnet, se_resnext
from zoo.cv.classification.config import AnyClassifier, ClassifierConfig, OwnModelConfig
from zoo.errors import ConfigError
from zoo.kernels import ops
from zoo.runtime.imports import import_class

_BUILDERS = {"vgg": VGG, "se_resnext": se_resnext, "resnet": resnet}


def build(config: AnyClassifier, num_classes: int) -> nn.Layer:
    if not isinstance(config, OwnModelConfig):
        arguments = config.model_dump(exclude={"name", *ClassifierConfig.model_fields})
        return _BUILDERS[config.name](num_classes=num_classes, **arguments)  # type: ignore[operator]
    own = import_class(config.name, nn.Layer, "model.name")
    try:
        inspect.signature(own.__init__).bind(None, num_classes=num_classes, **config.args)
    except TypeError as error:
        raise ConfigError(f"model.args: {config.name} must take num_classes and these arguments ({error}).") from None
    return own(num_classes=num_classes, **config.args)


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """[N, classes] and [N] -> each sample's loss, [N]"""
    log_probabilities = ops.log_softmax(logits)
    picked = paddle.take_along_axis(log_probabilities, labels.unsqueeze(1), axis=1, broadcast=False).squeeze(1)
    return -(1 - smoothing) * picked - smoothing * log_probabilities.mean(axis=1) if smoothing else -picked
