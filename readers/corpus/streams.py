"""A text as windows of tokens, and the order in which each row of a batch continues the row before."""

import numpy as np

from readers.dataset import Dataset, Sample


class TokenWindows(Dataset):
    """Every token is the target of exactly one window. The text starts as if after the end of a line."""

    def __init__(self, tokens: np.ndarray, window: int, end_id: int, source: str = "the text") -> None:
        self.num_tokens = len(tokens)
        self._tokens = np.insert(tokens, 0, end_id)
        self._window = window
        self._source = source

    def __len__(self) -> int:
        return -(-self.num_tokens // self._window)

    def name(self, index: int) -> str:
        return f"{self._source} from token {index * self._window + 1}"

    def load(self, index: int, rng: np.random.Generator) -> Sample:
        """Only the last window is padded, and `mask` is 0 there."""
        found = self._tokens[index * self._window : (index + 1) * self._window + 1]
        padded = np.zeros(self._window + 1, np.int64)
        padded[: len(found)] = found
        mask = (np.arange(self._window) < len(found) - 1).astype(np.float32)
        return {"tokens": padded[:-1], "targets": padded[1:], "mask": mask}


class Streams:
    """The windows in contiguous streams, one for each row, the same in every epoch.

    What does not divide evenly is left out with `drop_last`. Otherwise the first streams are a window longer, so that
    the last batch is short and its rows are still those of the batch before.
    """

    def __init__(self, num_windows: int, num_streams: int, drop_last: bool) -> None:
        num_streams = min(num_streams, num_windows)
        length, extra = divmod(num_windows, num_streams)
        self._lengths = length + (np.arange(num_streams) < (0 if drop_last else extra))
        self._starts = np.cumsum(self._lengths) - self._lengths

    def __len__(self) -> int:
        return int(self._lengths[0])

    def indices(self, epoch: int, step: int) -> np.ndarray:
        return self._starts[self._lengths > step] + step
