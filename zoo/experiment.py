"""The settings that every task shares. A task adds its own `model` and `data` sections."""

import re
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    create_model,
    field_validator,
    model_validator,
)

from readers.settings import Config, DataConfig, FromList, NoneAsText, PathText
from readers.sizes import parse_bytes

DEVICE_NAMES = "auto, cpu, gpu, gpu:N, or the name of another of Paddle's devices, such as npu"
_BelowOne = Annotated[float, Field(ge=0, lt=1)]
# YAML 1.1 tools rewrite `off` as false.
_Amp = Annotated[Literal["off", "fp16", "bf16", "auto"], BeforeValidator(lambda x: "off" if x is False else x)]


def is_device(name: str) -> bool:
    return re.fullmatch(r"auto|cpu|(?!auto:|cpu:|cuda)[a-z][a-z0-9_]*(:[0-9]+)?", name) is not None


class ModelConfig(Config):
    pretrained: PathText | None = Field(
        None, description="Starting weights: a run, a file, a Hugging Face name, a URL, or `official`."
    )
    pretrained_layout: Literal["auto", "paddle", "pytorch"] = Field(
        "auto", description="Whether a file's Linear weights are [in, out], as in Paddle, or [out, in]."
    )
    pretrained_needed: str | None = Field(
        None, description="The weights that the recipe's score started from. A start without any then warns."
    )


class NetworkConfig(ModelConfig):
    """Of a user's own `paddle.nn.Layer`."""

    name: str = Field(description="`package.module:Class`, a `paddle.nn.Layer` or an architecture of your own.")
    args: dict[str, JsonValue] = Field({}, description="Keyword arguments for your class.")


class TrainConfig(Config):
    epochs: PositiveInt | None = Field(None, description="Length of training, and of the schedule.")
    max_steps: PositiveInt | None = Field(
        None, description="Stop after this step. It is the schedule's length only if `epochs` is unset."
    )
    stop_step: PositiveInt | None = Field(None, description="Stop after this step, and never change the schedule.")
    batch_size: PositiveInt = Field(description="Samples in one optimiser step, over all ranks.")
    micro_batch_size: PositiveInt | Literal["auto"] = Field(
        "auto", description="Samples in one forward pass; `auto` takes the most that fit."
    )
    memory_limit: Annotated[int, BeforeValidator(parse_bytes)] | None = Field(
        None, description="Memory that training may take, such as `8GB`. Unset: what is free."
    )
    amp: _Amp = Field(
        "off", description="Mixed precision; `auto` is bf16 where the GPU has it, else fp16. Some CPUs take `bf16`."
    )
    amp_level: Literal["O1", "O2"] = Field(
        "O1", description="`O1` runs products in half precision; `O2` all that is safe, with float32 master weights."
    )
    amp_emulate: bool = Field(False, description="On a CPU, imitate `amp` by rounding to half precision.")
    loss_scale: float = Field(65536.0, ge=1, le=2.0**64, description="The first loss scale of fp16.")
    loss_scale_interval: PositiveInt = Field(1000, description="Good steps before the loss scale doubles.")
    recompute: bool = Field(False, description="Redo each block's forward pass instead of storing it.")
    to_static: bool = Field(False, description="Train the network as a static graph, through `paddle.jit.to_static`.")
    drop_last: bool = Field(False, description="Leave out an epoch's short last batch.")
    freeze: Annotated[tuple[str, ...], FromList] = Field(
        (), description="Patterns for the paths of parameters that do not learn, such as `backbone.*`."
    )
    freeze_statistics: Annotated[tuple[str, ...], FromList] = Field(
        (), description="Patterns, as in `freeze`, for BatchNorm layers that keep their statistics but still learn."
    )
    ema: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="Decay of a moving average of the weights, which is scored and saved. Unset: no average."
    )
    max_bad_steps: PositiveInt = Field(10, description="Non-finite or exploding steps in a row that end the run.")
    explosion_factor: Annotated[float, Field(gt=1)] | None = Field(
        1000.0, description="A loss or gradient this many times that of the first steps has exploded. Unset: never."
    )

    @model_validator(mode="after")
    def _has_an_end(self) -> "TrainConfig":
        if self.epochs is None and self.max_steps is None:
            raise ValueError("set train.epochs or train.max_steps")
        return self

    @model_validator(mode="after")
    def _recomputes_eagerly(self) -> "TrainConfig":
        if self.to_static and self.recompute:
            raise ValueError("train.to_static and train.recompute cannot be combined; set one of them to false")
        return self


class ParameterGroup(Config):
    match: str = Field(description="A pattern for the paths of its parameters, such as `backbone.*` or `*.bias`.")
    lr_scale: NonNegativeFloat = Field(1.0, description="Multiplies their learning rate.")
    weight_decay: NonNegativeFloat | None = Field(None, description="Unset: `optimizer.weight_decay`.")


class OptimizerConfig(Config):
    name: Literal["sgd", "momentum", "rmsprop", "adagrad", "adam", "adamw"] = Field(
        "momentum", description="The update rule."
    )
    lr: PositiveFloat = Field(description="The peak learning rate; for `noam`, a factor.")
    momentum: _BelowOne = Field(0.9, description="For `momentum` and `rmsprop`.")
    nesterov: bool = Field(False, description="For `momentum`.")
    rho: _BelowOne = Field(0.9, description="Decay of `rmsprop`'s mean square.")
    betas: Annotated[tuple[_BelowOne, _BelowOne], FromList] = Field((0.9, 0.999), description="For `adam` and `adamw`.")
    epsilon: PositiveFloat = Field(1e-8, description="For `rmsprop` (inside the root), `adagrad`, `adam` and `adamw`.")
    weight_decay: NonNegativeFloat = Field(0.0, description="Added to the gradient; decoupled in `adamw`.")
    decay_norm_and_bias: bool = Field(True, description="Also decay biases and norm layers' parameters.")
    decay_depthwise: bool = Field(True, description="Also decay the kernels of depthwise convolutions.")
    clip_norm: PositiveFloat | None = Field(None, description="Largest global norm of the gradient.")
    clip_value: PositiveFloat | None = Field(None, description="Largest size of one gradient element.")
    groups: Annotated[tuple[ParameterGroup, ...], FromList] = Field(
        (), description="A list of parameter groups. A parameter belongs to the first that matches it."
    )
    layer_decay: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="Layer-wise decay: each block learns at this share of the next one's rate, the head at `lr`."
    )


class ScheduleConfig(Config):
    name: Literal["constant", "piecewise", "exponential", "cosine", "polynomial", "noam"] = Field(
        "cosine", description="How the rate falls after the warm-up."
    )
    unit: Literal["epochs", "steps", "shares"] = Field(
        "epochs",
        description="Of `warmup`, `milestones`, `hold` and `decay_start`. In `shares`, 1 is the whole schedule.",
    )
    warmup: NonNegativeFloat = Field(0.0, description="Length of the linear warm-up.")
    warmup_unit: Literal["epochs", "steps"] | None = Field(None, description="Of `warmup`, if it is not `unit`.")
    warmup_from: _BelowOne = Field(0.0, description="Share of the rate that the warm-up rises from.")
    milestones: Annotated[tuple[PositiveFloat, ...], FromList] = Field((), description="Where `piecewise` drops.")
    hold: PositiveInt = Field(1, description="`exponential` keeps the peak this long, then drops after every unit.")
    gamma: PositiveFloat = Field(0.1, description="`piecewise` and `exponential` multiply the rate by this at a drop.")
    power: PositiveFloat = Field(0.9, description="Exponent of `polynomial`.")
    decay_start: NonNegativeFloat = Field(0.0, description="`cosine` and `polynomial` keep the peak until here.")
    end_lr: NonNegativeFloat = Field(0.0, description="Where `cosine` and `polynomial` end.")
    model_width: PositiveInt = Field(512, description="The d of `noam`'s d^-0.5.")

    @model_validator(mode="after")
    def _complete(self) -> "ScheduleConfig":
        if self.name == "noam" and not self.warmup:
            raise ValueError("the noam schedule needs schedule.warmup")
        if self.name == "piecewise" and not self.milestones:
            raise ValueError("the piecewise schedule needs schedule.milestones")
        if self.unit == "shares" and self.name == "exponential":
            raise ValueError("the exponential schedule drops after every unit; set schedule.unit to epochs or steps")
        if self.unit == "shares" and max((0 if self.warmup_unit else self.warmup, *self.milestones)) > 1:
            raise ValueError(
                "schedule.unit is shares, so schedule.milestones and schedule.warmup lie between 0 and 1; "
                "change them, or set schedule.unit to epochs or steps"
            )
        if self.unit == "shares" and self.decay_start > 1:
            raise ValueError("schedule.unit is shares, so schedule.decay_start lies between 0 and 1; lower it")
        return self


class EvalConfig(Config):
    every_epochs: PositiveInt = Field(1, description="Evaluate this often, and always at the end.")
    every_steps: PositiveInt | None = Field(None, description="Replaces `every_epochs`.")
    batch_size: PositiveInt | None = Field(None, description="Unset: `train.batch_size`, cut into micro-batches.")
    amp: _Amp = Field("off", description="Mixed precision in evaluation and prediction on a GPU, as `train.amp`.")
    score: str | None = Field(None, description="The score that picks the best checkpoint. Unset: the task's own.")
    loss: bool = Field(True, description="Also report the loss on the validation split.")
    patience: PositiveInt | None = Field(None, description="Stop after this many evaluations without progress.")
    min_delta: NonNegativeFloat = Field(0.0, description="The least gain that `patience` counts as progress.")


class CheckpointConfig(Config):
    every_steps: PositiveInt | None = Field(None, description="Save this often, besides at every evaluation.")
    every_minutes: PositiveFloat | None = Field(30.0, description="Also save when the last save is this old.")
    keep: PositiveInt = Field(2, description="How many of the newest checkpoints to keep, besides the best.")


class LogConfig(Config):
    every_steps: PositiveInt = Field(10, description="Steps per line of metrics.jsonl.")
    visualdl: bool = Field(True, description="Also write curves and predictions for VisualDL.")


class CpuConfig(Config):
    tune: bool = Field(True, description="Use the CPU speed levers; false runs Paddle as installed.")
    kernels: bool = Field(True, description="With `tune`, use the fast paths in place of Paddle's slow CPU kernels.")
    threads: PositiveInt | Literal["auto"] = Field(
        "auto", description="`auto` is OMP_NUM_THREADS if set, else the usable physical cores."
    )


class GpuConfig(Config):
    tune: bool = Field(True, description="Use the GPU speed levers; false runs Paddle as installed.")
    autotune: bool | Literal["auto"] = Field(
        "auto", description="Have cuDNN time its algorithms; `auto` does so if all batches have one shape."
    )
    channels_last: bool = Field(
        False, description="With `tune`, keep feature maps as [N, H, W, C], which suits tensor cores."
    )
    deterministic: bool = Field(
        False, description="Use the card's repeatable algorithms, which are slower. It turns `autotune` off."
    )


class DistributedConfig(Config):
    timeout_s: PositiveFloat = Field(900.0, description="How long the ranks wait for one that makes no progress.")
    max_restarts: NonNegativeInt = Field(0, description="How often the job resumes by itself after losing a rank.")
    bucket_size: Annotated[int, BeforeValidator(parse_bytes)] = Field(
        8 << 20, description="Gradients are exchanged in buckets of this many bytes, or of a size such as `25MB`."
    )
    exchange_dtype: Literal["fp32", "fp16", "bf16"] = Field(
        "fp32", description="The type that gradients are sent and summed in."
    )
    compression: Annotated[Literal["none", "dgc"], NoneAsText] = Field(
        "none", description="`dgc` is Deep Gradient Compression, for the optimisers `momentum` and `sgd`."
    )
    dgc_sparsity: _BelowOne = Field(0.999, description="Share of each large tensor that `dgc` holds back in a step.")
    dgc_warmup_steps: NonNegativeInt = Field(1000, description="Steps in which that share rises from 0.75.")


class Experiment(Config):
    task: str = Field(description="A built-in task, or your own as `package.module:Class`.")
    seed: int = Field(0, ge=0, lt=2**63, description="Decides initial weights, order, augmentation and dropout.")
    device: str = Field("auto", description="`auto`, `cpu`, `gpu` or `gpu:N`. Untested: `npu`, `xpu:N` and the like.")
    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    train: TrainConfig
    optimizer: OptimizerConfig
    schedule: ScheduleConfig = ScheduleConfig()
    eval: EvalConfig = EvalConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    log: LogConfig = LogConfig()
    cpu: CpuConfig = CpuConfig()
    gpu: GpuConfig = GpuConfig()
    distributed: DistributedConfig = DistributedConfig()

    @property
    def architecture_name(self) -> str | None:
        return getattr(self.model, "name", None)

    @field_validator("device")
    @classmethod
    def _known_device(cls, value: str) -> str:
        if not is_device(value):
            raise ValueError(f"expected {DEVICE_NAMES}")
        return value


ExperimentT = TypeVar("ExperimentT", bound=Experiment)


@cache
def combined_settings(task: type[Experiment], architecture: type[Experiment]) -> type[Experiment]:
    """The settings of a task and of an architecture together. Where both have changed a section, the task's stands."""
    if issubclass(task, architecture):
        return task
    if issubclass(architecture, task):
        return architecture
    common = next(base for base in task.__mro__ if issubclass(base, Experiment) and issubclass(architecture, base))
    sections: dict[str, Any] = {}
    for name, section in architecture.model_fields.items():
        if name in common.model_fields and task.model_fields[name].annotation == common.model_fields[name].annotation:
            sections[name] = (section.annotation, section)
    return create_model(task.__name__, __base__=(task, architecture), **sections)
