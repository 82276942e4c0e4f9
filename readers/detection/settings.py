"""Settings of detection data."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from readers.images.settings import ImageAugmentation, ImageDataConfig
from readers.settings import MAX_FILE_BYTES, FromList, PathText, PathTexts

WrittenBoxFormat = Literal["xywh", "xyxy", "cxcywh", "xywh_fraction", "xyxy_fraction", "cxcywh_fraction"]
BoxFormat = Literal["auto", WrittenBoxFormat, "masks"]


class DetectionAugmentation(ImageAugmentation):
    scales: Annotated[tuple[Annotated[float, Field(ge=0.01, le=100)], ...], FromList] = Field(
        (1.0,), min_length=1, description="A training image's short side is `image_size` times one of these."
    )


class DetectionDataConfig(ImageDataConfig):
    image_size: PositiveInt = Field(800, description="Images are scaled to this short side.")
    max_size: PositiveInt | None = Field(
        None, description="The longest that the long side may then be. Unset: 1333 for each 800 of `image_size`."
    )
    augment: DetectionAugmentation = DetectionAugmentation()
    layout: Literal["auto", "json", "voc", "yolo", "masks"] = Field(
        "auto", description="Which annotations to read, if the data has several kinds; `json` is COCO or LabelMe."
    )
    train_annotations: PathText | None = Field(
        None, description="The training split's COCO file, folder or list, if it is not found."
    )
    val_annotations: PathText | None = Field(None, description="The same for validation.")
    image_dir: PathText | None = Field(None, description="The folder of images, or of a folder of them per split.")
    class_list: PathText | None = Field(None, description="A file of class names, if not found. COCO needs none.")
    box_format: BoxFormat = Field(
        "auto", description="What a box's numbers are; `auto` is the format's own, checked, and `masks` ignores them."
    )
    voc_origin: Literal["auto", 0, 1] = Field(
        "auto", description="VOC corners are pixels counted from 1, or edges counted from 0; `auto` looks at them."
    )
    voc_size: Literal["check", "ignore", "scale"] = Field(
        "check", description="If a VOC `<size>` is not the image's: skip the image, keep the boxes, or scale them."
    )
    yolo_lines: Literal["auto", "box", "polygon"] = Field(
        "auto", description="What a YOLO line of over five numbers starts with. What follows that is not read."
    )
    mask_values: Literal["auto", "objects", "classes", "thousands"] = Field(
        "auto",
        description="In a PNG mask, each value is an object; a class, whose regions are objects; or 1000 x class + n.",
    )
    results_box_format: Literal["auto", WrittenBoxFormat] = Field(
        "auto", description="The same for a file of results; `auto` is `xywh`, checked against the annotations."
    )
    crowd_flags: PathTexts = Field(
        ("iscrowd",), description="Fields that make an annotation a crowd, which is neither learned nor scored."
    )
    drawn_on: Literal["auto", "upright", "stored"] = Field(
        "auto", description="For images with an EXIF rotation: how they were shown when the objects were drawn."
    )
    max_objects: PositiveInt = Field(10_000, description="An image with more objects is skipped.")
    max_file_bytes: PositiveInt = Field(MAX_FILE_BYTES, description="Largest annotation or result file.")

    @property
    def long_side(self) -> int:
        return self.max_size or round(self.image_size * 1333 / 800)

    def scaled(self, height: int, width: int, scale: float = 1.0) -> tuple[int, int]:
        """The (height, width) at which the network sees an image."""
        factor = min(self.image_size * scale / min(height, width), self.long_side / max(height, width))
        return max(1, round(height * factor)), max(1, round(width * factor))
