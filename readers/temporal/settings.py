"""Settings of temporal features and their annotations."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from readers.settings import MAX_FILE_BYTES, Config, DataConfig, OneOrMore, PathText, PathTexts

TimeUnit = Literal["seconds", "frames", "steps", "fractions"]


def _has_one_star(pattern: str) -> str:
    if pattern.count("*") != 1:
        raise ValueError("expected one * for the part that ids and files share, as in v_*")
    return pattern


_Pattern = Annotated[str, AfterValidator(_has_one_star)]


class Augmentation(Config):
    move: bool = Field(True, description="Move each action to a random position in the background.")
    crop: bool = Field(True, description="Crop the video at random in time.")
    min_crop: float = Field(0.3, gt=0, le=1, description="The smallest fraction that a random crop keeps.")


class TemporalDataConfig(DataConfig):
    length: PositiveInt = Field(
        512,
        description="The model's input length: features are resampled to this many time steps. "
        "C-TCN needs a power of two, at least 64.",
    )
    window: PositiveInt | None = Field(
        None,
        description="Size of the sliding window, in feature rows. "
        "Unset: each whole video is resampled to `data.length`.",
    )
    window_overlap: float = Field(
        0.5, ge=0, le=0.9, description="Overlap of the sliding windows in evaluation, as a fraction."
    )
    eval_resize: Literal["nearest", "linear", "cubic", "area"] = Field(
        "nearest", description="The interpolation that resamples the features in evaluation."
    )
    augment: Augmentation = Augmentation()

    features: PathTexts = Field(
        (), description="A folder or an HDF5 file of features. Several are concatenated in this order."
    )
    file_pattern: Annotated[tuple[_Pattern, ...], OneOrMore, Field(min_length=1)] = Field(
        ("*",),
        description="Pattern of the feature files' names without the suffix, such as `v_*`. "
        "The features of several patterns are concatenated.",
    )
    id_pattern: _Pattern = Field("*", description="Pattern of the video ids in the annotations, such as `*.mp4`.")
    feature_key: str | None = Field(None, description="The array to take from a file that holds several.")
    feature_width: PositiveInt | None = Field(
        None, description="The feature dimension. Unset: taken from the data. If set, the data must agree."
    )
    feature_layout: Literal["auto", "time_first", "channels_first"] = Field(
        "auto",
        description="The order of the axes: `time_first` is `[rows, width]`, and `channels_first` is `[width, rows]`.",
    )
    crop_axis: NonNegativeInt | None = Field(None, description="An axis of spatial crops to average over.")
    max_file_bytes: PositiveInt = Field(
        MAX_FILE_BYTES, description="Size limit of a feature or annotation file after decompression, in bytes."
    )

    annotations: PathTexts = Field(
        (), description="JSON files, C-TCN lists, or folders of THUMOS14's text files or of frame labels."
    )
    video_info: PathText | None = Field(None, description="A table of durations, frame rates and subsets.")
    class_list: PathText | None = Field(None, description="A file of class names, if it is not `labels.txt`.")
    label_offset: NonNegativeInt = Field(0, description="The number that a JSON file gives its first class.")
    ignore_labels: PathTexts = Field(("Ambiguous",), description="Labels that mark ignored regions, not a class.")
    background_labels: PathTexts = Field(
        ("background",), description="For frame-level labels: the labels that mean no action."
    )
    exclude: PathTexts = Field(
        (), description="Ids of videos to leave out, or files that list them. They are printed with the score."
    )
    max_segments: PositiveInt = Field(10_000, description="Maximum number of segments in one video.")
    train_subset: PathText | None = Field(None, description="The subset to train on, if not `training`.")
    val_subset: PathText | None = Field(None, description="The subset to evaluate on, if not `validation`.")
    split_files: PathTexts | None = Field(
        None, description="Files that say which video is in which split. Unset: found by content; `[]` reads none."
    )
    fold: NonNegativeInt | None = Field(
        None,
        description="The cross-validation fold, such as 2 for `train.split2.bundle`. "
        "Unset: the first fold, for frame-level labels.",
    )
    val_fraction: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        None,
        description="Fraction of the training videos to use for validation. "
        "Unset: 0.2 if the data has no validation subset.",
    )
    split_seed: NonNegativeInt = Field(
        0, description="Seed that picks the validation videos. It is independent of `seed`."
    )

    time_unit: Literal["auto"] | TimeUnit = Field(
        "auto",
        description="The unit of the annotated times. `auto` means steps (feature rows) in C-TCN lists and frame "
        "labels, and seconds elsewhere.",
    )
    fps: PositiveFloat | None = Field(
        None, description="The frame rate that all features were extracted at. Unset: each video's own."
    )
    stride: PositiveFloat | None = Field(
        None,
        description="The feature stride: frames from one row to the next. "
        "Unset: rows are spread evenly over the duration.",
    )
    clip_frames: PositiveFloat | None = Field(
        None, description="The clip length: frames that one row was computed from."
    )
    use_feature_frame: bool = Field(True, description="In BSN's format, rows cover only `feature_frame` frames.")
    rescale_steps: bool = Field(
        False, description="Rescale a C-TCN list, or frame labels, to features with a different number of rows."
    )

    @model_validator(mode="after")
    def _consistent(self) -> "TemporalDataConfig":
        if (self.stride is None) != (self.clip_frames is None):
            raise ValueError("data.stride and data.clip_frames are only used together; set both, or neither")
        if min(len(self.features), len(self.file_pattern)) > 1 and len(self.features) != len(self.file_pattern):
            raise ValueError("give one data.file_pattern, or one for each of data.features")
        if self.fold is not None and self.split_files is not None:
            raise ValueError("data.fold and data.split_files both choose the lists of videos; set one of them")
        return self
