"""The network that `eval.classifier` names: a classifier of the user's, or the Inception network of FID.

It imports without Paddle, so that `check` finds a wrong name.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from readers.errors import InputError
from readers.order import Stream, generator
from zoo.errors import ConfigError
from zoo.experiment import Experiment
from zoo.pretrained.configs import own_config
from zoo.pretrained.source import Source, find_source
from zoo.runs.storage import file_sha256
from zoo.runtime.console import Console

if TYPE_CHECKING:
    from paddle.nn import Layer

    from zoo.pretrained.convert import Converted
    from zoo.runtime.patching import InputRecorder

# pt_inception-2015-12-05-6726825d.pth, which pytorch-fid and torch-fidelity download.
FID_WEIGHTS_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
_INCEPTION_TENSOR = "Mixed_7c.branch_pool.conv.weight"
_BATCH = 8


class Classifier(ABC):
    distance_name = "frechet_distance"

    def __init__(self, source: Source, is_tuned: bool) -> None:
        self._source = source
        self._is_tuned = is_tuned

    @property
    @abstractmethod
    def model(self) -> Layer:
        """It is built when it is first needed."""

    @property
    def classes(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def _run(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]: ...

    def __call__(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """[height, width, 3] uint8 each -> features [images, width], and the classes found, [images, classes] bool"""
        import paddle

        from zoo import kernels

        with paddle.no_grad(), kernels.tuned(self.model, self._is_tuned):
            parts = [self._run(images[start : start + _BATCH]) for start in range(0, len(images), _BATCH)]
        features, found = map(np.concatenate, zip(*parts, strict=True))
        if not np.isfinite(features).all():
            raise ConfigError(f"eval.classifier: the features of {self._source.name} are not finite; name another.")
        return features, found


class _OwnClassifier(Classifier):
    """Its features are what its last layer reads."""

    def __init__(self, source: Source, is_tuned: bool, config: Experiment) -> None:
        super().__init__(source, is_tuned)
        self._config = config

    @cached_property
    def _converted(self) -> Converted:
        from zoo.pretrained.convert import convert

        converted = convert(self._source, self._config, None, Console(quiet=True))
        converted.model.eval()
        return converted

    @property
    def model(self) -> Layer:
        return self._converted.model

    @property
    def classes(self) -> Sequence[str]:
        return list(getattr(self._converted.task.description, "classes", ()))

    @cached_property
    def _recorder(self) -> InputRecorder:
        from zoo.runtime.patching import InputRecorder

        layer = self._converted.task.architecture.embedding_layer(self.model)
        assert layer is not None
        return InputRecorder(layer)

    def _run(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        task = self._converted.task
        inputs = task.read_inputs(images)
        batch = inputs.collate([inputs.load(index, generator(Stream.SAMPLE, 0)) for index in range(len(inputs))])
        with self._recorder.recording() as seen:
            rows = task.architecture.infer_arrays(self.model, batch)
        probabilities = np.stack([row["probabilities"] for row in rows])
        if getattr(task.description, "multi_label", False):
            found = probabilities >= getattr(task.config.eval, "threshold", 0.5)
        else:
            found = np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
        return seen[-1].flatten(1).numpy(), found


class _Inception(Classifier):
    def __init__(self, source: Source, is_tuned: bool) -> None:
        super().__init__(source, is_tuned)
        if file_sha256(source.path) == FID_WEIGHTS_SHA256:
            self.distance_name = "fid"

    @cached_property
    def model(self) -> Layer:
        from zoo.cv.image_translation.inception import load_inception

        return load_inception(self._source.read().arrays, self._source.name)

    def _run(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        import paddle

        return self.model(paddle.to_tensor(np.stack(images))).numpy(), np.zeros((len(images), 0), bool)


def open_classifier(name: str, is_tuned: bool) -> Classifier:
    """`name` is whatever `model.pretrained` takes. `is_tuned` runs it with the optimised CPU kernels."""
    console = Console(quiet=True)
    try:
        source = find_source(name, console)
        if source.found is None and not source.metadata.network and _INCEPTION_TENSOR in source.read().arrays:
            return _Inception(source, is_tuned)
        config = own_config(source, None, console)
    except InputError as error:
        raise ConfigError(f"eval.classifier: {error}") from error
    if config.task != "classification":
        raise ConfigError(f"eval.classifier: {name} is a model for {config.task}; name an image classifier.")
    return _OwnClassifier(source, is_tuned, config)
