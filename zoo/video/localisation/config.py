"""The settings that every model of temporal localisation shares."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from readers.settings import Config, Fraction, FractionAboveZero, FromList, PathText
from readers.temporal import TemporalDataConfig
from zoo.experiment import Experiment, ModelConfig, NetworkConfig
from zoo.video.localisation.recall import RECALL_TIOU_STEP


class LocaliserConfig(ModelConfig):
    """The base of every architecture's `model` section."""

    num_classes: PositiveInt | None = Field(
        None,
        description="Number of classes, not counting the background. Unset: taken from the data. "
        "If set, the data must agree.",
    )


class OwnLocaliserConfig(NetworkConfig, LocaliserConfig):
    name: str = Field(description="`package.module:Class`, a subclass of `LocalisationArchitecture`.")


class SegmentNMSConfig(Config):
    min_score: Fraction = Field(0.001, description="Score threshold: candidates must score above this to enter NMS.")
    max_candidates: PositiveInt | None = Field(
        None, description="Maximum number of candidates in each window, before NMS."
    )
    nms_tiou: Fraction = Field(
        0.8, description="Hard NMS removes a candidate whose tIoU with a better one is above this."
    )
    soft_nms_sigma: PositiveFloat = Field(0.9, description="Soft-NMS multiplies a score by exp(-tIoU^2 / sigma).")
    soft_nms_min_score: Fraction = Field(0.004, description="Soft-NMS removes candidates whose score falls below this.")
    soft_nms_from: Annotated[tuple[Fraction, Fraction], FromList] = Field(
        (0.0, 0.0),
        description="Soft-NMS lowers a score only above a tIoU threshold. It rises linearly from the first value, for "
        "the shortest kept segment, to the second, for one that fills the window.",
    )
    max_detections: PositiveInt | None = Field(
        None, description="Maximum number of detections in each window and in each video."
    )


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    if not values or list(values) != sorted(set(values)):
        raise ValueError("expected thresholds in ascending order, such as [0.3, 0.5, 0.7]")
    return values


def _in_steps(ends: tuple[float, float]) -> tuple[float, float]:
    steps = (ends[1] - ends[0]) / RECALL_TIOU_STEP
    if steps < 0 or abs(steps - round(steps)) > 1e-6:
        raise ValueError(
            f"expected a first and a last threshold that differ by a multiple of {RECALL_TIOU_STEP}, such as [0.5, 1.0]"
        )
    return ends


class TemporalMetricConfig(Config):
    protocol: Literal["activitynet", "thumos"] = Field(
        "activitynet", description="The evaluation protocol, which sets the rules for matching and AP."
    )
    tious: Annotated[tuple[FractionAboveZero, ...], FromList, AfterValidator(_ascending)] = Field(
        (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95),
        description="The tIoU thresholds that `map` is averaged over.",
    )
    recall_at: Annotated[tuple[PositiveInt, ...], FromList] = Field(
        (),
        description="Average numbers of proposals for AR@AN and `auc`. "
        "Empty: `[1, 5, 10, 100]` if the predictions have no classes.",
    )
    recall_tious: Annotated[tuple[FractionAboveZero, FractionAboveZero], FromList, AfterValidator(_in_steps)] = Field(
        (0.5, 0.95), description="The first and last tIoU threshold for average recall. The step is 0.05."
    )
    class_scores: PathText | None = Field(
        None, description="A file of video-level class scores, which give the detections their classes."
    )
    top_classes: PositiveInt = Field(
        2,
        description="With `metric.class_scores`: each detection is repeated for this many of its video's top classes.",
    )
    frame_min_share: Fraction = Field(
        0.25, description="For frame-level metrics: ignore detections under this fraction of the video's best score."
    )


class LocalisationExperiment(Experiment):
    model: OwnLocaliserConfig
    data: TemporalDataConfig = TemporalDataConfig()
    detect: SegmentNMSConfig = SegmentNMSConfig()
    metric: TemporalMetricConfig = TemporalMetricConfig()
