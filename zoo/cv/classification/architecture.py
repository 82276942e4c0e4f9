"""The classifiers: what all of them share, the built-in ones, and the one that runs a user's plain network."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from readers.classification import Classes
from readers.dataset import Batch, num_rows, repeat_sample
from zoo.architecture import Inputs, LossSum, ModelT, Shapes, WeightPlan, widened
from zoo.cv.architecture import (
    FREE_SIZE,
    ImageArchitecture,
    own_network,
    smaller_crop,
)
from zoo.cv.backbone_table import BACKBONES, BackboneSpec, build_backbone, has_own_classifier, refuse_for_own_backbone
from zoo.cv.classification.config import (
    BackboneClassifierExperiment,
    ClassificationExperiment,
    OwnClassifierExperiment,
    ResNetExperiment,
    SEResNeXtExperiment,
    VGGExperiment,
)
from zoo.cv.classification.losses import binary_cross_entropy, class_weights, cross_entropy
from zoo.cv.weights import plan_for_backbone, unused_statistics
from zoo.experiment import Experiment
from zoo.graphs import CONVOLUTIONS, Graph

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

    from zoo.cv.backbones import VGG, ResNet

_ConfigT = TypeVar("_ConfigT", bound=ClassificationExperiment)


class ClassificationArchitecture(ImageArchitecture[_ConfigT, Classes, ModelT]):
    """A prediction is `{"probabilities": [classes]}`: a softmax, or for multi-label data a sigmoid of each class.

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

    @cached_property
    def class_weights(self) -> np.ndarray | None:
        return class_weights(self.config.loss, self.description)

    def loss_weights(self, batch: Batch) -> dict[str, float]:
        """As in PyTorch, class weights count here only where a target is a class's number."""
        if self.class_weights is None or self.description.multi_label or "share" in batch:
            return {"cross_entropy": num_rows(batch)}
        return {"cross_entropy": float(self.class_weights[batch["label"]].sum(dtype=np.float64))}

    def loss(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        return {"cross_entropy": self._loss_of(self.logits(model, inputs), inputs)}

    def _loss_of(self, logits: Tensor, inputs: Inputs) -> Tensor:
        criterion = binary_cross_entropy if self.description.multi_label else cross_entropy
        smoothing = self.config.loss.label_smoothing
        losses = criterion(logits, inputs["label"], smoothing, self.class_weights)
        if "share" in inputs:
            other = criterion(logits, inputs["other_label"], smoothing, self.class_weights)
            losses = inputs["share"] * losses + (1 - inputs["share"]) * other
        return losses.sum()

    def probabilities(self, logits: Tensor) -> Tensor:
        from paddle.nn.functional import sigmoid, softmax

        return sigmoid(logits) if self.description.multi_label else softmax(logits, axis=1)

    def infer(self, model: ModelT, inputs: Inputs) -> dict[str, Tensor]:
        return {"probabilities": self.probabilities(self.logits(model, inputs))}

    def predict_with_loss(self, model: ModelT, inputs: Inputs) -> tuple[Sequence[Any], dict[str, LossSum]]:
        """From the logits of one pass. Probabilities would not do, since a confident mistake rounds to 0."""
        replaced = ("loss", "loss_weights", "updates", "validation_loss", "infer", "predict")
        if not self.inherits(ClassificationArchitecture, *replaced):
            return super().predict_with_loss(model, inputs)
        logits = self.logits(model, inputs)
        probabilities = widened(self.probabilities(logits)).numpy()
        if not np.isfinite(probabilities).all():
            raise FloatingPointError("the model's probabilities are not finite")
        total = widened(self._loss_of(logits, inputs)).numpy().item()
        loss = LossSum(total, self.loss_weights(inputs.host)["cross_entropy"])
        return [{"probabilities": row} for row in probabilities], {"cross_entropy": loss}

    def embedding_layer(self, model: ModelT) -> Layer | None:
        """The last one with parameters."""
        return [layer for layer in model.sublayers(include_self=True) if layer.parameters(include_sublayers=False)][-1]

    def graphs(self) -> dict[str, Graph]:
        example = self.synthetic_batch(2, training=False)
        if self.takes_any_size():
            return {"infer": Graph(example, FREE_SIZE, settings=self.graph_settings(), int8=CONVOLUTIONS)}
        settings = (*self.graph_settings(), "data.image_size", "data.eval_size")
        return {"infer": Graph(example, settings=settings, int8=CONVOLUTIONS)}

    def synthetic_batch(self, size: int, training: bool) -> Batch:
        data = self.config.data
        shape = data.size if training else data.size_in_evaluation
        image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
        label = np.zeros(self.num_classes, np.float32) if self.description.multi_label else np.int64(0)
        sample: dict[str, Any] = {"image": image, "label": label}
        if training and data.augment.mixes:
            sample.update(other_label=label, share=np.float32(0.5))
        return repeat_sample(sample, size)

    def random_values(self, rng: np.random.Generator) -> dict[str, Any]:
        label = partial(rng.integers, 2 if self.description.multi_label else self.num_classes)
        return {"image": partial(rng.integers, 256, dtype=np.uint8), "label": label, "other_label": label}

    def smaller_input(self) -> dict[str, Any]:
        data = self.config.data
        overrides = smaller_crop(data.size)
        if data.eval_size is not None:
            overrides["data.eval_size"] = smaller_crop(data.size_in_evaluation)["data.image_size"]
        return overrides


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
    weight_settings = ("model.first_projection", "model.vd")

    @classmethod
    def settings_of_weights(cls, shapes: Shapes) -> dict[str, Any]:
        has_deep_stem = any(shape[1:] == (3, 3, 3) for shape in shapes.values())
        return super().settings_of_weights(shapes) | ({"model.vd": True} if has_deep_stem else {})

    def build_model(self) -> ResNet:
        from zoo.cv.backbones import resnet

        model = self.config.model
        options = (model.dropout, model.zero_init_residual, model.vd)
        return resnet(model.depth, self.num_classes, *options, first_projection=model.first_projection)

    def takes_any_size(self) -> bool:
        return True


class BackboneClassifier(ClassificationArchitecture[BackboneClassifierExperiment, "Layer"]):
    """Any backbone, with its own classifier or else a linear layer on the mean of its last feature map."""

    config_type = BackboneClassifierExperiment
    weight_settings = ("model.first_projection",)

    def build_model(self) -> Layer:
        from zoo.cv.backbones.base import PooledClassifier
        from zoo.cv.layers import Norm

        model = self.config.model
        changed = {"model.backbone_width": model.backbone_width != 1, "model.frozen_stages": model.frozen_stages > 0}
        refuse_for_own_backbone(model.backbone, changed)
        spec = BackboneSpec(
            Norm(model.norm),
            width=model.backbone_width,
            frozen_stages=model.frozen_stages,
            num_classes=self.num_classes,
            dropout=model.dropout,
            first_projection=model.first_projection,
            relu6=model.relu6,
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
