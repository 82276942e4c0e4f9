"""What a model of labelled text remembers of its data."""

from typing import Annotated, Any

from readers.dataset import ClassDescription
from readers.settings import FromList
from readers.subwords.description import SubwordDescription


class TextLabels(SubwordDescription, ClassDescription):
    """Without `classes`, the label is a number."""

    longest: int  # tokens of the longest training input
    num_texts: int | None = None  # in an input: 1, or 2 for pairs. Weights that came without data take either
    columns: Annotated[tuple[str, ...], FromList] = ()  # of the training table: the texts, and then the label
    first_number: int | None = None  # that of the first class, if data may number the classes and not name them
    # The model learns a number in units of `target_std` from `target_mean`.
    target_mean: float = 0.0
    target_std: float = 1.0

    @property
    def is_regression(self) -> bool:
        return not self.classes

    def summary(self) -> dict[str, Any]:
        target = {"target_mean", "target_std"} if self.is_regression else {"classes"}
        return self.model_dump(mode="json", include={*target, "num_texts", "vocabulary_size"})
