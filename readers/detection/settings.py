"""Settings of detection data."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from readers.images.settings import ImageAugmentation, ImageDataConfig
from readers.settings import MAX_FILE_BYTES, FromList, PathText, PathTexts

WrittenBoxFormat = Literal["xywh", "xyxy", "cxcywh", "xywh_fraction", "xyxy_fraction", "cxcywh_fraction"]
BoxFormat = Literal["auto", WrittenBoxFormat, "masks"]


class DetectionAugmentation(ImageAugmentation):
    scales: Annotated[tuple[Annotated[float, Field(ge=0.01, le=100)], ...], FromList] = Field(
        (1.0,), min_length=1, description="Multi-scale training: the short side is `image_size` times one of these."
    )


class DetectionDataConfig(ImageDataConfig):
    image_size: PositiveInt = Field(800, description="Images are resized to this short side.")
    max_size: PositiveInt | None = Field(
        None, description="Upper limit of the long side after resizing. Unset: `image_size` x 1333 / 800."
    )
    augment: DetectionAugmentation = DetectionAugmentation()
    layout: Literal["auto", "json", "voc", "yolo", "masks"] = Field(
        "auto", description="The annotation format to read, if the data has several. `json` is COCO or LabelMe."
    )
    train_annotations: PathText | None = Field(
        None, description="The COCO file, folder or list of the training split. Unset: detected."
    )
    val_annotations: PathText | None = Field(
        None, description="The COCO file, folder or list of the validation split. Unset: detected."
    )
    image_dir: PathText | None = Field(
        None,
        description="The folder that holds the images, or that holds an image folder for each split. Unset: detected.",
    )
    class_list: PathText | None = Field(
        None, description="A file of class names. Unset: detected. COCO files need none."
    )
    box_format: BoxFormat = Field(
        "auto",
        description="The meaning of a box's four numbers. `auto` expects the format's usual one and checks it. "
        "`masks` computes the boxes from the masks.",
    )
    voc_origin: Literal["auto", 0, 1] = Field(
        "auto", description="Whether VOC coordinates start at 1, as in the devkit, or at 0. `auto` detects it."
    )
    voc_size: Literal["check", "ignore", "scale"] = Field(
        "check",
        description="What to do if a VOC `<size>` differs from the image: `check` skips the image, `ignore` keeps "
        "the boxes, and `scale` rescales them.",
    )
    yolo_lines: Literal["auto", "box", "polygon"] = Field(
        "auto",
        description="Whether a YOLO line of more than five numbers starts with a box or a polygon. Any further "
        "numbers are ignored.",
    )
    mask_values: Literal["auto", "objects", "classes", "thousands"] = Field(
        "auto",
        description="What a value in a PNG mask is: an object, a class whose connected regions are the objects, or "
        "1000 x class + object number.",
    )
    results_box_format: Literal["auto", WrittenBoxFormat] = Field(
        "auto",
        description="The box format of a results file. `auto` expects `xywh` and checks it against the annotations.",
    )
    crowd_flags: PathTexts = Field(
        ("iscrowd",),
        description="Fields that mark an annotation as a crowd, which is ignored in training and evaluation.",
    )
    drawn_on: Literal["auto", "upright", "stored"] = Field(
        "auto", description="Whether the labelling tool applied an image's EXIF rotation (`upright`) or not (`stored`)."
    )
    max_objects: PositiveInt = Field(10_000, description="An image with more objects than this is skipped.")
    max_file_bytes: PositiveInt = Field(
        MAX_FILE_BYTES, description="Size limit of an annotation file or a results file."
    )

    @property
    def long_side(self) -> int:
        return self.max_size or round(self.image_size * 1333 / 800)

    def scaled(self, height: int, width: int, scale: float = 1.0) -> tuple[int, int]:
        """The (height, width) at which the network sees an image."""
        factor = min(self.image_size * scale / min(height, width), self.long_side / max(height, width))
        return max(1, round(height * factor)), max(1, round(width * factor))
