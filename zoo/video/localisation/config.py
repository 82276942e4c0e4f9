"""The settings that every model of temporal localisation shares."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from readers.settings import Config, Fraction, FromList
from readers.temporal import TemporalDataConfig
from zoo.experiment import Experiment, ModelConfig, NetworkConfig


class LocaliserConfig(ModelConfig):
    """The base of every architecture's `model` section."""

    num_classes: PositiveInt | None = Field(
        None, description="Without background. Unset: from the data. If set, the data must agree."
    )


class OwnLocaliserConfig(NetworkConfig, LocaliserConfig):
    name: str = Field(description="`package.module:Class`, a subclass of `LocalisationArchitecture`.")


class SegmentNMSConfig(Config):
    min_score: Fraction = Field(0.001, description="An anchor is a candidate for each class that scores above this.")
    max_candidates: PositiveInt | None = Field(None, description="Keep only the best candidates of each window.")
    nms_tiou: Fraction = Field(0.8, description="Hard NMS removes what overlaps a better candidate by more.")
    soft_nms_sigma: PositiveFloat = Field(0.9, description="Soft-NMS multiplies a score by exp(-tIoU^2 / sigma).")
    soft_nms_min_score: Fraction = Field(0.004, description="After each pick, soft-NMS removes what is below this.")


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    if not values or list(values) != sorted(set(values)):
        raise ValueError("expected thresholds in ascending order, such as [0.3, 0.5, 0.7]")
    return values


class TemporalMetricConfig(Config):
    protocol: Literal["activitynet", "thumos"] = Field("activitynet", description="Whose rules of matching and AP.")
    tious: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], FromList, AfterValidator(_ascending)] = Field(
        (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95), description="The thresholds that `map` averages."
    )


class LocalisationExperiment(Experiment):
    model: OwnLocaliserConfig
    data: TemporalDataConfig = TemporalDataConfig()
    detect: SegmentNMSConfig = SegmentNMSConfig()
    metric: TemporalMetricConfig = TemporalMetricConfig()
