"""The models that make features: I3D from a checkpoint file, or any image classifier."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.classification import ClassificationDataConfig
from readers.classification.dataset import for_evaluation
from readers.images.transforms import centre_crop
from readers.temporal.extraction import Extractor
from readers.video.views import FLOW_BOUND, I3D_CROP, I3D_SIZE, Flow, Pixels, View
from zoo.config import flattened, from_values
from zoo.errors import CheckpointError, SetupError
from zoo.exporting.manifest import Export, export_folder
from zoo.extracting.settings import ExtractSettings
from zoo.pretrained.download import is_url
from zoo.pretrained.source import Source, find_source, is_on_the_hub
from zoo.runs import checkpoint
from zoo.runs.checkpoint import Checkpoint
from zoo.runs.storage import file_sha256
from zoo.runtime.console import Console
from zoo.runtime.devices import Device
from zoo.runtime.imports import outside_modules
from zoo.video.i3d import relatives

if TYPE_CHECKING:
    from zoo.kernels.packing import PackedWeights

Locate = Callable[[str, Console], Path]  # from a name that `predict` takes to its folder

_CHARADES_CLASSES = 157  # several of which may hold at once


class Model(ABC):
    """It is described without Paddle, and loaded by `start`."""

    described: Extractor
    view: View

    @abstractmethod
    def batch_size(self, on_gpu: bool) -> int: ...

    @abstractmethod
    def start(self, device: Device) -> None: ...

    @abstractmethod
    def __call__(self, clips: np.ndarray) -> np.ndarray:
        """[rows, frames, height, width, channels], as its view gives them -> [rows, width]"""


class I3DModel(Model):
    def __init__(self, source: Source, settings: ExtractSettings) -> None:
        self._arrays = relatives.own_arrays(source.read().arrays)
        self._cpu = settings.cpu
        stem = self._arrays.get(relatives.STEM)
        self._channels = stem.shape[1] // relatives.STEM_FRAMES if stem is not None and stem.ndim == 4 else 0
        if self._channels not in (2, 3) or relatives.HEAD not in self._arrays:
            raise CheckpointError(
                f"{source.name} does not hold Inception I3D in the format of piergiaj's or hassony2's code; for an "
                f"image classifier's weights, run `zoo convert {source.name} -c CONFIG --out DIR` and give DIR as "
                "--model."
            )
        size = settings.size or I3D_SIZE
        is_flow = self._channels == 2
        self.view = Flow(size) if is_flow else Pixels(partial(centre_crop, size=(size, size), fraction=I3D_CROP))
        key = f"#{source.key}" if source.key else ""
        self.described = Extractor(
            source=f"{source.path.absolute()}{key}",
            kind="flow" if is_flow else "rgb",
            output="scores" if settings.scores else "features",
            size=settings.size,
            preprocessing=f"{size}x{size} " + (f"DIS flow within {FLOW_BOUND} pixels" if is_flow else "RGB"),
            weights_sha256=file_sha256(source.path) + key,
        )

    def batch_size(self, on_gpu: bool) -> int:
        return 8 if on_gpu else 1

    def start(self, device: Device) -> None:
        from zoo import kernels
        from zoo.runs import weights
        from zoo.video.i3d.network import I3D

        self._network = I3D(self._channels, self._arrays[relatives.HEAD].size)
        self._network.eval()
        tensors = weights.named_tensors(self._network)
        weights.assign(tensors, self._arrays, self.described.source, "give a complete checkpoint of Inception I3D")
        self._arrays = {}
        self._is_fast = not device.is_gpu and self._cpu.tune and self._cpu.kernels and kernels.obstacle() is None
        self._packed: PackedWeights = {}

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        from zoo.runtime import compat

        try:
            return self._outputs(clips)
        except Exception as error:
            if not compat.is_out_of_memory(error):
                raise
            raise SetupError(
                f"Out of memory with {len(clips)} clips at a time; free some memory, or lower --batch-size."
            ) from error

    def _outputs(self, clips: np.ndarray) -> np.ndarray:
        import paddle
        from paddle.nn import functional as F

        from zoo import kernels
        from zoo.runtime.upload import to_tensor

        x = to_tensor(clips).astype("float32")
        if self._channels == 3:
            x = x / 127.5 - 1
        if not self._is_fast:
            x = x.transpose([0, 1, 4, 2, 3])
        tuned = kernels.tuned(self._network, self._is_fast, channels_last=self._is_fast, packed=self._packed)
        with paddle.no_grad(), tuned:
            if self.described.output == "features":
                return np.asarray(self._network.features(x).numpy())
            logits = self._network(x)
            return np.asarray((F.sigmoid if logits.shape[1] == _CHARADES_CLASSES else F.softmax)(logits).numpy())


class ImageModel(Model):
    """Its features are the input of its last layer. An export gives only its class probabilities."""

    def __init__(self, source: str, found: Checkpoint | Export, settings: ExtractSettings, console: Console) -> None:
        self._found = found
        self._console = console
        overrides: dict[str, Any] = {"device": settings.device, "cpu": settings.cpu.model_dump()}
        self._config = from_values(found.manifest.config, str(found.folder), overrides)
        if not isinstance(self._config.data, ClassificationDataConfig):
            raise CheckpointError(
                f"{source} is a model for {self._config.task}, which gives no feature vector for a frame; give an "
                "image classifier, such as timm/resnet18.a1_in1k, or an I3D checkpoint."
            )
        if settings.size is not None:
            overrides["data.eval_size"] = settings.size
            self._config = from_values(found.manifest.config, str(found.folder), overrides)
        data = self._config.data
        assert isinstance(data, ClassificationDataConfig)
        self.view = Pixels(partial(for_evaluation, config=data), is_still=True)
        height, width = data.size_in_evaluation
        self.described = Extractor(
            source=source,
            kind="image",
            output="scores" if settings.scores or isinstance(found, Export) else "features",
            size=settings.size,
            preprocessing=f"{height}x{width} (crop {data.eval_crop:g}, {data.interpolation}, {data.crop_rounding}, "
            f"mean {list(data.mean)}, std {list(data.std)})",
            weights_sha256=found.manifest.weights_sha256,
        )

    def batch_size(self, on_gpu: bool) -> int:
        return 64 if on_gpu else 16

    def start(self, device: Device) -> None:
        from zoo.exporting.loaded import load
        from zoo.inference import PredictOptions, Trained

        self._options = PredictOptions(embeddings=self.described.output == "features")
        if isinstance(self._found, Export):
            self._loaded = load(self._found, self._config, self._console)
        else:
            self._loaded = Trained(self._found, self._config, device.is_gpu, self._console)

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        predictions, embeddings = self._loaded.run({"image": clips[:, 0]}, self._options)
        return np.stack([one["probabilities"] for one in predictions]) if embeddings is None else embeddings


@dataclass(frozen=True)
class ModelOpener:
    locate: Locate
    console: Console

    def __call__(self, name: str, settings: ExtractSettings, is_named_by_user: bool = True) -> Model:
        """A model that imports outside code is rejected unless the user named it."""
        if _is_file_of_weights(name):
            return I3DModel(find_source(name, self.console), settings)
        folder = self.locate(name, self.console)
        if not (folder.exists() or checkpoint.holds_weights(folder)):
            raise CheckpointError(
                f"{name} does not exist; give an I3D checkpoint, an image classifier's run, or a Hugging Face Hub "
                "name such as timm/resnet18.a1_in1k."
            )
        export = export_folder(folder)
        found = Export.open(export) if export else checkpoint.find(folder, None, self.console.say)
        modules = outside_modules(flattened(found.manifest.config))
        modules.pop("data.hook", None)  # which only training imports
        if modules and not is_named_by_user:
            raise CheckpointError(f"{name} would import {', '.join(modules.values())}")
        # The cache's copy of another library's model is made again when it is needed. A run may still be training.
        is_converted = folder != Path(name).expanduser()
        own = Path(name).expanduser() if is_converted else found.folder
        return ImageModel(name if is_on_the_hub(name) else str(own.absolute()), found, settings, self.console)


def _is_file_of_weights(name: str) -> bool:
    """Whether it is a file of weights that is not part of a run or an export."""
    if is_url(name):
        return True
    path = Path(name).expanduser()
    if not path.exists() and "#" in name:
        path = Path(name.rpartition("#")[0]).expanduser()
    return path.is_file() and not checkpoint.holds_weights(path) and export_folder(path) is None
