"""What the architectures on images share: their input, and how pretrained weights start them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from readers.dataset import DescriptionT
from readers.images.settings import ImageDataConfig
from zoo.architecture import Architecture, Inputs, ModelT, WeightPlan
from zoo.errors import ConfigError
from zoo.experiment import Experiment, ExperimentT, NetworkConfig
from zoo.runtime.imports import construct, import_class

if TYPE_CHECKING:
    from paddle import Tensor
    from paddle.nn import Layer

FREE_SIZE = {"image": {1: "height", 2: "width"}}  # for `Graph.free_axes`
_STATISTICS = ("_mean", "_variance", "running_mean", "running_var")
_CLASSIFIER_LAYERS = ("fc.", "fc1.", "fc2.", "head.fc.")


class ImageArchitecture(Architecture[ExperimentT, DescriptionT, ModelT]):
    def images(self, inputs: Inputs) -> Tensor:
        """The batch's pixels as the network takes them."""
        from zoo.cv.layers import normalise

        data = self.config.data
        assert isinstance(data, ImageDataConfig)
        return normalise(inputs["image"], data.mean, data.std)

    def plan_weights(self, model: ModelT, names: Collection[str]) -> WeightPlan:
        """The last layer with parameters counts as the head."""
        last_layer = list(dict(model.named_parameters()))[-1].rpartition(".")[0]
        return WeightPlan(_our_names(model, names), head=(f"{last_layer}.",))

    def graph_settings(self) -> tuple[str, ...]:
        """What an export has built in: the model, the normalisation, and the sections that this model adds."""
        shared = {*Experiment.model_fields, "loss", "detect"}
        own = [section for section in self.config_type.model_fields if section not in shared]
        return ("model", "data.mean", "data.std", *own)

    def checked_logits(self, logits: Tensor, shape: Sequence[int]) -> Tensor:
        """A network's output as float32, if each image's part has this shape."""
        import paddle

        found = f"a {type(logits).__name__}"
        if paddle.is_tensor(logits):
            if _may_be_equal(logits.shape[1:], shape):
                return logits if logits.dtype == paddle.float32 else logits.astype("float32")
            found = f"logits of shape {list(logits.shape)}"
        sizes = ", ".join(map(str, shape))
        raise ConfigError(f"model.name: {self.config.architecture_name} gave {found}; it must give [images, {sizes}].")


def _may_be_equal(found: Sequence[int], expected: Sequence[int]) -> bool:
    pairs = zip(found, expected, strict=False)
    return len(found) == len(expected) and all(a == b for a, b in pairs if _is_known(a) and _is_known(b))


def _is_known(size: int | Tensor) -> bool:
    """An export's graph has -1, or a tensor, for a size that it does not know yet."""
    return isinstance(size, int) and size >= 0


def own_network(config: NetworkConfig, num_classes: int) -> Layer:
    """The user's plain layer that `model.name` names."""
    from paddle.nn import Layer

    kind = import_class(config.name, Layer, "model.name")
    return construct(kind, config.name, {"num_classes": num_classes}, config.args)


def at_half_area(side: int) -> int:
    """160 for 224."""
    return max(1, side * 5 // 7)


def smaller_crop(size: tuple[int, int]) -> dict[str, Any]:
    height, width = map(at_half_area, size)
    return {"data.image_size": height if height == width else [height, width]}


def _our_names(network: Layer, names: Collection[str]) -> dict[str, str]:
    """For those tensors of a file whose layers the network lists in `foreign_layers`."""
    layers = network.foreign_layers() if hasattr(network, "foreign_layers") else {}
    parts = {name: name.rpartition(".") for name in names}
    return {name: f"{layers[path]}.{leaf}" for name, (path, _, leaf) in parts.items() if path in layers}


def unused_statistics(model: Layer, paths: Mapping[str, str]) -> tuple[str, ...]:
    """Group norm takes over only BatchNorm's scales and shifts. `paths` gives the model's name for each in a file."""
    from paddle.nn import GroupNorm

    grouped = {path for path, layer in model.named_sublayers() if isinstance(layer, GroupNorm)}
    parts = {name: path.rpartition(".") for name, path in paths.items()}
    return tuple(name for name, (layer, _, leaf) in parts.items() if layer in grouped and leaf in _STATISTICS)


def plan_for_backbone(model: Layer, names: Collection[str], head: tuple[str, ...]) -> WeightPlan:
    """How a classifier's file, or a whole model's, starts a model with a `backbone`. `head` depends on the classes."""
    if any(name.startswith("backbone.") for name in names):
        return WeightPlan(unused=unused_statistics(model, {name: name for name in names}), head=head)
    children = dict(model.named_children())
    renamed = _our_names(children.pop("backbone"), names) if "backbone" in children else {}
    inner = {name: renamed.get(name, name) for name in names}
    classifier = tuple(name for name, path in inner.items() if path.startswith(_CLASSIFIER_LAYERS))
    rename = {name: f"backbone.{path}" for name, path in inner.items()}
    new = tuple(f"{name}." for name in children)
    return WeightPlan(rename, (*classifier, *unused_statistics(model, rename)), new=new)
