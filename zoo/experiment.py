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

from readers.settings import (
    Config,
    DataConfig,
    FractionAboveZero,
    FractionBelowOne,
    FromList,
    MayBePath,
    NoneAsText,
    PathText,
)
from readers.sizes import parse_bytes

DEVICE_NAMES = "auto, cpu, gpu, gpu:N, or the name of another of Paddle's devices, such as npu"
# YAML 1.1 tools rewrite `off` as false.
_Amp = Annotated[Literal["off", "fp16", "bf16", "auto"], BeforeValidator(lambda x: "off" if x is False else x)]


def is_device(name: str) -> bool:
    return re.fullmatch(r"auto|cpu|(?!auto:|cpu:|cuda)[a-z][a-z0-9_]*(:[0-9]+)?", name) is not None


class ModelConfig(Config):
    pretrained: Annotated[PathText | None, MayBePath()] = Field(
        None, description="Pretrained weights: a run, a file, a Hugging Face Hub name, a URL, or `official`."
    )
    pretrained_layout: Literal["auto", "paddle", "pytorch"] = Field(
        "auto", description="Whether a file's Linear weights are [in, out], as in Paddle, or [out, in]."
    )
    pretrained_needed: str | None = Field(
        None, description="The pretrained weights that the recipe expects. Training without any prints a warning."
    )


class NetworkConfig(ModelConfig):
    """The `model` section for a user's own `paddle.nn.Layer`."""

    name: str = Field(description="Your own `paddle.nn.Layer` or architecture, as `package.module:Class`.")
    args: dict[str, JsonValue] = Field({}, description="Keyword arguments for your class.")


class TrainConfig(Config):
    epochs: PositiveInt | None = Field(
        None, description="Number of epochs. It is also the length of the learning rate schedule."
    )
    max_steps: PositiveInt | None = Field(
        None, description="Stop after this step. It sets the length of the schedule only if `epochs` is unset."
    )
    stop_step: PositiveInt | None = Field(None, description="Stop after this step, without changing the schedule.")
    batch_size: PositiveInt = Field(description="Samples in one optimiser step, in total over all GPUs.")
    micro_batch_size: PositiveInt | Literal["auto"] = Field(
        "auto",
        description="Samples in one forward pass, for gradient accumulation. `auto` is the most that fit in memory.",
    )
    memory_limit: Annotated[int, BeforeValidator(parse_bytes)] | None = Field(
        None, description="Memory that training may use, such as `8GB`. Unset: the free memory."
    )
    amp: _Amp = Field(
        "off",
        description="Mixed precision. `auto` is bf16 if the GPU supports it, else fp16. Some CPUs support `bf16`.",
    )
    amp_level: Literal["O1", "O2"] = Field(
        "O1",
        description="`O1` runs convolutions and matrix products in half precision. `O2` adds layer normalisation, and "
        "casts the float32 master weights once a step.",
    )
    amp_emulate: bool = Field(False, description="On a CPU, emulate `amp` by rounding to half precision.")
    loss_scale: float = Field(65536.0, ge=1, le=2.0**64, description="The initial loss scale of fp16.")
    loss_scale_interval: PositiveInt = Field(1000, description="Steps without overflow before the loss scale doubles.")
    recompute: bool = Field(
        False, description="Gradient checkpointing: recompute activations in the backward pass, to save memory."
    )
    to_static: bool = Field(False, description="Train the network as a static graph, through `paddle.jit.to_static`.")
    drop_last: bool = Field(False, description="Drop the last batch of an epoch if it is incomplete.")
    freeze: Annotated[tuple[str, ...], FromList] = Field(
        (), description="Patterns for the names of parameters that are not trained, such as `backbone.*`."
    )
    freeze_statistics: Annotated[tuple[str, ...], FromList] = Field(
        (),
        description="Patterns for BatchNorm layers whose running statistics are frozen. Their weights are still "
        "trained.",
    )
    ema: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None, description="Decay of the EMA weights, which are evaluated and saved. Unset: no EMA."
    )
    max_bad_steps: PositiveInt = Field(10, description="Stop after this many non-finite or exploding steps in a row.")
    explosion_factor: Annotated[float, Field(gt=1)] | None = Field(
        1000.0,
        description="Skip a step whose loss or gradient is this many times that of the first steps. Unset: never.",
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
    match: str = Field(description="A pattern for parameter names, such as `backbone.*` or `*.bias`.")
    lr_scale: NonNegativeFloat = Field(1.0, description="Multiplies the group's learning rate.")
    weight_decay: NonNegativeFloat | None = Field(
        None, description="The group's weight decay. Unset: `optimizer.weight_decay`."
    )


class OptimizerConfig(Config):
    name: Literal["sgd", "momentum", "rmsprop", "adagrad", "adam", "adamw"] = Field(
        "momentum", description="The optimiser."
    )
    lr: PositiveFloat = Field(description="The peak learning rate. For the `noam` schedule, a factor.")
    momentum: FractionBelowOne = Field(0.9, description="For `momentum` and `rmsprop`.")
    nesterov: bool = Field(False, description="For `momentum`.")
    rho: FractionBelowOne = Field(0.9, description="Decay of `rmsprop`'s mean square.")
    betas: Annotated[tuple[FractionBelowOne, FractionBelowOne], FromList] = Field(
        (0.9, 0.999), description="For `adam` and `adamw`."
    )
    epsilon: PositiveFloat = Field(1e-8, description="For `rmsprop` (inside the root), `adagrad`, `adam` and `adamw`.")
    weight_decay: NonNegativeFloat = Field(
        0.0, description="L2 weight decay, added to the gradient. `adamw` decouples it."
    )
    decay_norm_and_bias: bool = Field(True, description="Also apply weight decay to biases and normalisation layers.")
    decay_depthwise: bool = Field(True, description="Also apply weight decay to depthwise convolutions.")
    clip_norm: PositiveFloat | None = Field(None, description="Gradient clipping: the largest global norm.")
    clip_value: PositiveFloat | None = Field(None, description="Gradient clipping: the largest absolute value.")
    groups: Annotated[tuple[ParameterGroup, ...], FromList] = Field(
        (), description="A list of parameter groups. A parameter belongs to the first that matches it."
    )
    layer_decay: FractionAboveZero | None = Field(
        None,
        description="Layer-wise learning rate decay: the head gets `lr`, and each earlier block this factor times the "
        "next.",
    )


class ScheduleConfig(Config):
    name: Literal["constant", "piecewise", "exponential", "cosine", "polynomial", "noam"] = Field(
        "cosine", description="How the learning rate decays after the warm-up."
    )
    unit: Literal["epochs", "steps", "shares"] = Field(
        "epochs",
        description="The unit of `warmup`, `milestones`, `hold` and `decay_start`. `shares` are fractions of the "
        "whole schedule.",
    )
    warmup: NonNegativeFloat = Field(0.0, description="Length of the linear warm-up.")
    warmup_unit: Literal["epochs", "steps"] | None = Field(None, description="The unit of `warmup`. Unset: `unit`.")
    warmup_from: FractionBelowOne = Field(0.0, description="The warm-up starts at this fraction of the learning rate.")
    milestones: Annotated[tuple[PositiveFloat, ...], FromList] = Field(
        (), description="When `piecewise` lowers the learning rate."
    )
    hold: PositiveInt = Field(
        1, description="`exponential` keeps the peak learning rate this long, then lowers it after every epoch or step."
    )
    gamma: PositiveFloat = Field(
        0.1, description="The factor by which `piecewise` and `exponential` lower the learning rate."
    )
    power: PositiveFloat = Field(0.9, description="Exponent of `polynomial`.")
    decay_start: NonNegativeFloat = Field(
        0.0, description="`cosine` and `polynomial` keep the peak learning rate until this point."
    )
    end_lr: NonNegativeFloat = Field(0.0, description="The final learning rate of `cosine` and `polynomial`.")
    model_width: PositiveInt = Field(512, description="`noam` multiplies the learning rate by `model_width`^-0.5.")

    @model_validator(mode="after")
    def _complete(self) -> "ScheduleConfig":
        if self.name == "noam" and not self.warmup:
            raise ValueError("the noam schedule needs schedule.warmup")
        if self.name == "piecewise" and not self.milestones:
            raise ValueError("the piecewise schedule needs schedule.milestones")
        if self.unit == "shares" and self.name == "exponential":
            raise ValueError("the exponential schedule cannot use shares; set schedule.unit to epochs or steps")
        if self.unit == "shares" and max((0 if self.warmup_unit else self.warmup, *self.milestones)) > 1:
            raise ValueError(
                "schedule.unit is shares, so schedule.milestones and schedule.warmup must be between 0 and 1; change "
                "them, or set schedule.unit to epochs or steps"
            )
        if self.unit == "shares" and self.decay_start > 1:
            raise ValueError("schedule.unit is shares, so schedule.decay_start must be between 0 and 1; lower it")
        return self


class EvalConfig(Config):
    every_epochs: PositiveInt = Field(1, description="Epochs between evaluations. A run always evaluates at the end.")
    every_steps: PositiveInt | None = Field(None, description="Steps between evaluations. It replaces `every_epochs`.")
    batch_size: PositiveInt | None = Field(None, description="Batch size of evaluation. Unset: `train.batch_size`.")
    amp: _Amp = Field("off", description="Mixed precision in evaluation and prediction on a GPU. See `train.amp`.")
    score: str | None = Field(
        None, description="The metric that selects the best checkpoint. Unset: the task's main metric."
    )
    loss: bool = Field(True, description="Also report the loss on the validation split.")
    patience: PositiveInt | None = Field(
        None, description="Early stopping: stop after this many evaluations without improvement."
    )
    min_delta: NonNegativeFloat = Field(0.0, description="Early stopping counts only an improvement larger than this.")


class CheckpointConfig(Config):
    every_steps: PositiveInt | None = Field(
        None, description="Steps between checkpoints. Every evaluation also saves one."
    )
    every_minutes: PositiveFloat | None = Field(
        30.0, description="Also save when the last checkpoint is this many minutes old."
    )
    keep: PositiveInt = Field(2, description="How many of the newest checkpoints to keep, besides the best.")


class LogConfig(Config):
    every_steps: PositiveInt = Field(10, description="Steps per line of metrics.jsonl.")
    visualdl: bool = Field(True, description="Also write curves and predictions for VisualDL.")


class CpuConfig(Config):
    tune: bool = Field(True, description="Use the CPU optimisations. False runs stock Paddle.")
    kernels: bool = Field(True, description="With `tune`, use the optimised CPU kernels in place of Paddle's.")
    threads: PositiveInt | Literal["auto"] = Field(
        "auto", description="Compute threads. `auto` is OMP_NUM_THREADS if set, else the usable physical cores."
    )


class GpuConfig(Config):
    tune: bool = Field(True, description="Use the GPU optimisations. False runs stock Paddle.")
    autotune: bool | Literal["auto"] = Field(
        "auto", description="Let cuDNN search for its fastest algorithms. `auto` does so if all batches have one shape."
    )
    channels_last: bool = Field(
        False, description="With `tune`, keep feature maps as [N, H, W, C], which suits tensor cores."
    )
    deterministic: bool = Field(
        False, description="Use deterministic GPU algorithms, which are slower. It turns `autotune` off."
    )


class DistributedConfig(Config):
    timeout_s: PositiveFloat = Field(900.0, description="Seconds to wait for a process (rank) that makes no progress.")
    max_restarts: NonNegativeInt = Field(
        0, description="How many times the job restarts automatically after a process fails."
    )
    bucket_size: Annotated[int, BeforeValidator(parse_bytes)] = Field(
        8 << 20, description="Size of the gradient buckets for all-reduce, in bytes or as `25MB`."
    )
    exchange_dtype: Literal["fp32", "fp16", "bf16"] = Field(
        "fp32", description="The data type of gradients in the all-reduce."
    )
    compression: Annotated[Literal["none", "dgc"], NoneAsText] = Field(
        "none", description="`dgc` is Deep Gradient Compression, for the optimisers `momentum` and `sgd`."
    )
    dgc_sparsity: FractionBelowOne = Field(
        0.999, description="Fraction of each large gradient that `dgc` does not send in a step."
    )
    dgc_warmup_steps: NonNegativeInt = Field(
        1000, description="Steps over which the sparsity of `dgc` rises from 0.75 to `dgc_sparsity`."
    )


class Experiment(Config):
    task: str = Field(description="A built-in task, or your own as `package.module:Class`.")
    seed: int = Field(
        0, ge=0, lt=2**63, description="Random seed for initial weights, data order, augmentation and dropout."
    )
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
    """Combine the settings of a task and an architecture. If both redefine a section, the task's wins."""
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
