"""What a trained model remembers of its data."""

from typing import Annotated, Any

from readers.dataset import ClassDescription
from readers.settings import Config, FromList


class Stream(Config):
    """One of the parts that are joined along the width, such as RGB or flow."""

    width: int
    layout: str = "time_first"  # of the training files; `auto` if they differed
    folder: str = "features"
    pattern: str = "*"


class Actions(ClassDescription):
    streams: Annotated[tuple[Stream, ...], FromList]
    # The origin and the step in seconds, if all training videos shared them: they time a video of unknown duration.
    grid_s: Annotated[tuple[float, float], FromList] | None = None

    @property
    def feature_width(self) -> int:
        return sum(stream.width for stream in self.streams)

    def summary(self) -> dict[str, Any]:
        return {"classes": list(self.classes), "feature_width": self.feature_width}
