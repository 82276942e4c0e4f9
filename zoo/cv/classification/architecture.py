"""The classifiers: what all of them share, the built-in ones, and the one that runs a user's plain network."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.classification import Classes
from readers.dataset import Batch, num_rows, repeat_sample
from zoo.architecture import Inputs, ModelT, WeightPlan
from zoo.cv.architecture import (
    FREE_SIZE,
    ImageArchitecture,
    own_network,
    plan_for_backbone,
    smaller_crop,
    unused_statistics,
)
from zoo.cv.backbone_table import BACKBONES, BackboneSpec, build_backbone, has_own_classifier
from zoo.cv.classification.config import (
    BackboneClassifierExperiment,
    ClassificationExperiment,
    OwnClassifierExperiment,
    ResNetExperiment,
    SEResNeXtExperiment,
    VGGExperiment,
)
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.graphs import Graph

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.cv.backbones import VGG, ResNet

_ConfigT = TypeVar("_ConfigT", bound=ClassificationExperiment)


class ClassificationArchitecture(ImageArchitecture[_ConfigT, Classes, ModelT]):
    """A prediction is `{"probabilities": [classes]}`.

    A subclass needs only `build_model`, for a network from normalised [N, 3, H, W] images to logits [N, classes].
    """

    config_type: ClassVar[type[Experiment]] = ClassificationExperiment

    @property
    def num_classes(self) -> int:
        return len(self.description.classes)

    def takes_any_size(self) -> bool:
        """Whether the network is known to end in a global mean, so that its export takes images of any size."""
        return False

    def logits(self, model: ModelT, inputs: Inputs) -> Tensor:
        return self.checked_logits(model(self.images(inputs)), [self.num_classes])

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        return {"cross_entropy": num_rows(batch)}

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        logits = self.logits(model, inputs)
        smoothing = self.config.loss.label_smoothing
        losses = cross_entropy(logits, inputs["label"], smoothing)
        if "share" in inputs:
            other = cross_entropy(logits, inputs["other_label"], smoothing)
            losses = inputs["share"] * losses + (1 - inputs["share"]) * other
        return {"cross_entropy": losses.sum()}

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        from paddle.nn.functional import softmax

        return {"probabilities": softmax(self.logits(model, inputs), axis=1)}

    def graphs(self) -> dict[str, Graph]:
        example = self.synthetic_batch(2, training=False)
        if self.takes_any_size():
            return {"infer": Graph(example, FREE_SIZE, settings=self.graph_settings())}
        return {"infer": Graph(example, settings=(*self.graph_settings(), "data.image_size", "data.eval_size"))}

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        data = self.config.data
        shape = data.size if training else data.size_in_evaluation
        image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
        sample: dict[str, Any] = {"image": image, "label": np.int64(0)}
        if training and data.augment.mixes:
            sample.update(other_label=np.int64(0), share=np.float32(0.5))
        return repeat_sample(sample, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        label = partial(rng.integers, self.num_classes)
        return {"image": partial(rng.integers, 256, dtype=np.uint8), "label": label, "other_label": label}

    def smaller_input(self) -> dict[str, Any]:
        data = self.config.data
        overrides = smaller_crop(data.size)
        if data.eval_size is not None:
            overrides["data.eval_size"] = smaller_crop(data.size_in_evaluation)["data.image_size"]
        return overrides


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """[N, classes] and [N] -> each sample's loss, [N]"""
    import paddle

    from zoo.kernels import ops

    log_probabilities = ops.log_softmax(logits)
    picked = paddle.take_along_axis(log_probabilities, labels.unsqueeze(1), axis=1, broadcast=False).squeeze(1)
    return -(1 - smoothing) * picked - smoothing * log_probabilities.mean(axis=1) if smoothing else -picked


class VGGArchitecture(ClassificationArchitecture[VGGExperiment, "VGG"]):
    config_type = VGGExperiment

    def build_model(self) -> VGG:
        from zoo.cv.backbones import VGG

        model = self.config.model
        return VGG(
            depth=model.depth,
            num_classes=self.num_classes,
            batch_norm=model.batch_norm,
            conv_bias=model.conv_bias,
            dropout=model.dropout,
            width=model.width,
            hidden=model.hidden,
            pool_size=model.pool_size,
        )


class SEResNeXtArchitecture(ClassificationArchitecture[SEResNeXtExperiment, "ResNet"]):
    config_type = SEResNeXtExperiment

    def build_model(self) -> ResNet:
        from zoo.cv.backbones import se_resnext

        model = self.config.model
        return se_resnext(model.depth, self.num_classes, model.group_width, model.dropout, model.zero_init_residual)

    def takes_any_size(self) -> bool:
        return True


class ResNetArchitecture(ClassificationArchitecture[ResNetExperiment, "ResNet"]):
    config_type = ResNetExperiment

    def build_model(self) -> ResNet:
        from zoo.cv.backbones import resnet

        model = self.config.model
        return resnet(model.depth, self.num_classes, model.dropout, model.zero_init_residual, model.vd)

    def takes_any_size(self) -> bool:
        return True


class BackboneClassifier(ClassificationArchitecture[BackboneClassifierExperiment, "Layer"]):
    """Any backbone, with its own classifier or else a linear layer on the mean of its last map."""

    config_type = BackboneClassifierExperiment

    def build_model(self) -> Layer:
        from zoo.cv.backbones.base import PooledClassifier
        from zoo.cv.layers import Norm

        model = self.config.model
        # Not in `build_backbone`: a detector's config may inherit these keys, and must still take a user's backbone.
        if model.backbone not in BACKBONES and (model.backbone_width != 1 or model.frozen_stages):
            raise ConfigError(
                f"model.backbone: {model.backbone} is given only output_stride and norm; narrow or freeze it in its "
                "own class, and remove model.backbone_width and model.frozen_stages."
            )
        spec = BackboneSpec(
            Norm(model.norm),
            width=model.backbone_width,
            frozen_stages=model.frozen_stages,
            num_classes=self.num_classes,
            dropout=model.dropout,
        )
        backbone = build_backbone(model.backbone, spec)
        if has_own_classifier(model.backbone):
            return backbone
        return PooledClassifier(backbone, self.num_classes, model.dropout)

    def plan_weights(self, model: Layer, names: Collection[str]) -> WeightPlan:
        if not has_own_classifier(self.config.model.backbone):
            return plan_for_backbone(model, names, head=("fc.",))
        plan = super().plan_weights(model, names)
        return replace(plan, unused=unused_statistics(model, {name: plan.rename.get(name, name) for name in names}))

    def takes_any_size(self) -> bool:
        return self.config.model.backbone in BACKBONES


class OwnClassifier(ClassificationArchitecture[OwnClassifierExperiment, "Layer"]):
    """A user's `paddle.nn.Layer`, made from `num_classes` and `model.args`."""

    config_type = OwnClassifierExperiment

    def build_model(self) -> Layer:
        return own_network(self.config.model, self.num_classes)
