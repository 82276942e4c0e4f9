"""GPU memory overhead besides tensors. The values are guesses until `zoo doctor --verify --save-allowances` runs."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError

from readers.cache import cache_folder
from zoo.errors import SetupError
from zoo.runs.storage import make_folder, write_atomically


class Allowances(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    context_bytes: NonNegativeInt = 600 << 20
    workspace_bytes: NonNegativeInt = 512 << 20  # Paddle's default FLAGS_conv_workspace_size_limit
    fragmentation: float = Field(0.10, ge=0, allow_inf_nan=False)  # a share of the tensors
    is_measured: bool = False

    def parts(self, tensor_bytes: int, has_convolutions: bool) -> dict[str, int]:
        return {
            "context": self.context_bytes,
            "cudnn_workspace": self.workspace_bytes if has_convolutions else 0,
            "fragmentation": int(self.fragmentation * tensor_bytes),
        }


_BY_GPU = TypeAdapter(dict[str, Allowances])


def allowances_file() -> Path:
    return cache_folder() / "allowances.json"


def _stored() -> dict[str, Allowances]:
    path = allowances_file()
    try:
        return _BY_GPU.validate_json(path.read_bytes()) if path.is_file() else {}
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(map(str, (*first["loc"], first["msg"])))
        raise SetupError(
            f"{path} is damaged ({cause}); delete it, and measure again with `zoo doctor --verify --save-allowances`."
        ) from None


def gpu_in_use() -> str | None:
    """The key of the GPU in use. It includes Paddle's version, whose libraries change the overhead."""
    import paddle

    from zoo.runtime import accelerator

    return f"{accelerator.properties().name}, Paddle {paddle.__version__}" if accelerator.in_use() else None


def current() -> Allowances:
    """For the GPU in use. Without one, the default guesses."""
    gpu = gpu_in_use()
    return Allowances() if gpu is None else _stored().get(gpu, Allowances())


def store(gpu: str, allowances: Allowances) -> None:
    content = _BY_GPU.dump_json(_stored() | {gpu: allowances}, indent=2)
    make_folder(cache_folder())
    write_atomically(allowances_file(), content + b"\n")
