"""Settings of the temporal localisation task."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from readers.settings import Config, Fraction, FromList
from readers.temporal import TemporalDataConfig
from readers.temporal.anchors import check_length
from zoo.experiment import Experiment, ModelConfig


class CTCNConfig(ModelConfig):
    name: Literal["ctcn"] = "ctcn"
    num_classes: PositiveInt | None = Field(
        None, description="Without background. Unset: from the data. If set, the data must agree."
    )
    concepts: PositiveInt | None = Field(
        None, description="A learned projection makes this many concepts. Unset: every feature is a concept."
    )
    width: PositiveFloat = Field(1.0, description="Multiplies every convolution's channels.")
    depth: Annotated[tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt], FromList] = Field(
        (3, 4, 6, 3), description="Bottlenecks in each of the four stages."
    )
    dropout: float = Field(0.5, ge=0, lt=1, description="Ahead of each head.")


class LossConfig(Config):
    location_weight: NonNegativeFloat = Field(2.0, description="Of the location loss, against the class loss.")
    negatives_per_positive: PositiveInt = Field(3, description="Background anchors that are mined in each video.")


class DetectConfig(Config):
    min_score: Fraction = Field(0.001, description="An anchor is a candidate for each class that scores above this.")
    max_candidates: PositiveInt | None = Field(None, description="Keep only the best candidates of each window.")
    nms_tiou: Fraction = Field(0.8, description="Hard NMS removes what overlaps a better candidate by more.")
    soft_nms_sigma: PositiveFloat = Field(0.9, description="Soft-NMS multiplies a score by exp(-tIoU^2 / sigma).")
    soft_nms_min_score: Fraction = Field(0.004, description="After each pick, soft-NMS removes what is below this.")


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    if not values or list(values) != sorted(set(values)):
        raise ValueError("expected thresholds in ascending order, such as [0.3, 0.5, 0.7]")
    return values


class MetricConfig(Config):
    protocol: Literal["activitynet", "thumos"] = Field("activitynet", description="Whose rules of matching and AP.")
    tious: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], FromList, AfterValidator(_ascending)] = Field(
        (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95), description="The thresholds that `map` averages."
    )


class LocalisationExperiment(Experiment):
    model: CTCNConfig = CTCNConfig()
    data: TemporalDataConfig = TemporalDataConfig()
    loss: LossConfig = LossConfig()
    detect: DetectConfig = DetectConfig()
    metric: MetricConfig = MetricConfig()

    @model_validator(mode="after")
    def _length_suits_the_pyramid(self) -> "LocalisationExperiment":
        check_length(self.data.length)
        return self
