"""Running one exported graph on NumPy arrays, with Paddle Inference or ONNX Runtime."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import paddle

from readers.errors import DataError
from readers.extras import ONNX
from zoo.errors import ExportError, SetupError
from zoo.exporting.engines import Engine, configure
from zoo.exporting.manifest import Export, Signature
from zoo.graphs import Arrays
from zoo.runtime import accelerator, compat, cpu

_FIRST_GPU_MB = 256  # it takes more as needed
_Run = Callable[[Arrays], Sequence[np.ndarray]]


class GraphFailure(ExportError):
    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


def cause_of(error: Exception) -> str:
    """The short form of an error, to quote in another message."""
    return error.cause if isinstance(error, GraphFailure) else str(error)


def _paddle(files: list[Path], threads: int, engine: Engine) -> _Run:
    config = paddle.inference.Config(str(files[0]), str(files[1]) if files[1:] else "")
    config.disable_glog_info()
    configure(config, engine)
    config.set_cpu_math_library_num_threads(threads)
    if accelerator.kind() == "gpu":
        config.enable_use_gpu(_FIRST_GPU_MB, accelerator.index())
    elif accelerator.kind() == "xpu":
        config.enable_xpu()
        config.set_xpu_device_id(accelerator.index())
    elif accelerator.in_use():
        config.enable_custom_device(accelerator.kind(), accelerator.index())
    predictor = paddle.inference.create_predictor(config)
    lock = threading.Lock()  # a predictor has one set of inputs and outputs
    last_shapes: list[tuple[int, ...]] = []

    def run(arrays: Arrays) -> list[np.ndarray]:
        with lock:
            for name in predictor.get_input_names():
                predictor.get_input_handle(name).copy_from_cpu(arrays[name])
            predictor.run()
            if engine == "onednn" and (shapes := [array.shape for array in arrays.values()]) != last_shapes:
                last_shapes[:] = shapes
                cpu.return_freed_memory()  # oneDNN packs the weights anew, and glibc cannot reuse their old place
            return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    return run


def _onnx(files: list[Path], threads: int, is_int8: bool) -> _Run:
    """ONNX Runtime's CUDA provider would turn an INT8 graph's values back into floats, so that stays on the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised as well
    providers: list[object] = ["CPUExecutionProvider"]
    has_cuda = accelerator.kind() == "gpu" and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    if has_cuda and not is_int8:
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": accelerator.index()}))
    session = onnxruntime.InferenceSession(str(files[0]), options, providers)
    names = [port.name for port in session.get_inputs()]
    return lambda arrays: session.run(None, {name: arrays[name] for name in names})


class GraphRunner:
    def __init__(self, export: Export, name: str, threads: int, engine: Engine = "plain") -> None:
        self._export = export
        self._name = name
        self.engine = engine
        self.signature: Signature = export.manifest.graphs[name]
        files = [export.folder / file for file in self.signature.files]
        is_onnx = export.manifest.format == "onnx"
        if is_onnx:
            ONNX.require("Running an ONNX export", "onnxruntime", error=SetupError)
        elif compat.IS_PADDLE_2 and files[0].suffix != compat.PROGRAM_SUFFIX:
            raise self._failure("Paddle 2 cannot read the graph format of Paddle 3")
        is_int8 = export.manifest.int8 is not None
        try:
            self._run = _onnx(files, threads, is_int8) if is_onnx else _paddle(files, threads, engine)
        except MemoryError:
            raise
        except Exception as error:  # the runtimes' errors share no other base
            raise self._failure(compat.error_summary(error)) from error

    def typed(self, arrays: Arrays) -> Arrays:
        """The graph's inputs, as its runtime takes them."""
        return {name: np.ascontiguousarray(arrays[name], port.dtype) for name, port in self.signature.inputs.items()}

    def __call__(self, arrays: Arrays) -> dict[str, np.ndarray]:
        fed = self.typed(arrays)
        for name, port in self.signature.inputs.items():
            shape = list(fed[name].shape)
            if not port.takes(shape):
                raise DataError(
                    f"The export takes `{name}` of shape {port.shape}, but these inputs give {shape}; "
                    "resize them, or add that axis to the graph's `free_axes` and export again."
                )
        try:
            return dict(zip(self.signature.outputs, self._run(fed), strict=True))
        except Exception as error:
            if compat.is_out_of_memory(error):
                raise
            raise self._failure(compat.error_summary(error)) from error

    def _failure(self, cause: str) -> GraphFailure:
        manifest = self._export.manifest
        runtime = "this ONNX Runtime" if manifest.format == "onnx" else f"Paddle {paddle.__version__}"
        return GraphFailure(
            f"{self._export.folder} was exported with Paddle {manifest.versions['paddle']}, and {runtime} cannot run "
            f"its `{self._name}` ({cause}); use the versions in its export.json, or export the run again here.",
            f"its `{self._name}` does not run ({cause})",
        )
