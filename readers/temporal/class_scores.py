"""A classifier's scores for whole videos, which give classes to proposals."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from readers.errors import DataError, some
from readers.files import canonical
from readers.pickles import as_text
from readers.reading import Reading
from readers.settings import DataConfig
from readers.temporal.annotations import to_label, to_number
from readers.temporal.results import is_pickle, load_pickle
from readers.temporal.segments import ScoredSegments
from readers.temporal.truth import VideoTruth
from readers.text.json_files import load_json, shown

_EXPECTED = '{"class": [names], "results": {ID: [a score for each]}} or {"results": {ID: [{"label", "score"}]}}'


@dataclass(frozen=True)
class ClassScores:
    source: Path
    by_video: Mapping[str, Sequence[tuple[int, float]]]  # the best classes and their scores

    def _of(self, truth: VideoTruth) -> Sequence[tuple[int, float]] | None:
        keys = (truth.id, truth.result_id, truth.id.removeprefix("v_"), f"v_{truth.id}")
        return next((self.by_video[key] for key in keys if key in self.by_video), None)

    def require(self, truths: Iterable[VideoTruth]) -> None:
        if missing := [truth.id for truth in truths if self._of(truth) is None]:
            raise DataError(
                f"{self.source}: has no scores for {some(missing, 3)}, only for {some(self.by_video, 3)}; name this "
                "split's file in metric.class_scores, or list these videos in data.exclude."
            )

    def fuse(self, proposals: ScoredSegments, truth: VideoTruth) -> ScoredSegments:
        """Each proposal once for each of the video's best classes, with the product of the two scores."""
        self.require([truth])
        parts = [
            ScoredSegments(proposals.spans, np.full(len(proposals), label), proposals.scores * score)
            for label, score in self._of(truth) or ()
        ]
        return ScoredSegments.join(parts).ranked()


def read_class_scores(path: Path, classes: Sequence[str], top: int, reading: Reading[DataConfig]) -> ClassScores:
    """Keeps the `top` of each video. Scores without names are in the order of `classes`."""
    document = load_pickle(path) if is_pickle(path) else load_json(path, reading)
    results = document.get("results", document) if isinstance(document, dict) else None
    names = document.get("class", classes) if isinstance(document, dict) else None
    if not isinstance(results, dict) or not results or not isinstance(names, list | tuple):
        raise DataError(f"{path}: lists no videos with scores; expected {_EXPECTED}.")
    index_of = {name: index for index, name in enumerate(classes)}
    order = [to_label(name, f'{path}, "class"') for name in names]
    by_video = {}
    for video, written in results.items():
        if video == "class" and results is document:
            continue
        place = f"{path}, video {video!r}"
        scores = _named_scores(written, order, place)
        known = {index_of[str(name)]: score for name, score in scores.items() if str(name) in index_of}
        if len(known) < min(len(scores), len(classes)):
            unknown = some(repr(name) for name in scores if str(name) not in index_of)
            raise DataError(
                f"{place}: has scores for {unknown}, but the classes are {some(classes)}; correct the names."
            )
        if bad := [score for score in scores.values() if not (math.isfinite(score) and score >= 0)]:
            raise DataError(f"{place}: has the score {bad[0]:g}; give probabilities, such as the softmax of logits.")
        by_video[canonical(as_text(video))] = sorted(known.items(), key=lambda pair: -pair[1])[:top]
    return ClassScores(path, by_video)


def _named_scores(written: Any, order: Sequence[str | int], place: str) -> dict[str | int, float]:
    if not isinstance(written, list):
        raise DataError(f"{place}: found {shown(written)}; expected {_EXPECTED}.")
    if all(isinstance(record, dict) for record in written):
        return {to_label(one.get("label"), place): to_number(one.get("score"), place, "a score") for one in written}
    if len(written) != len(order):
        raise DataError(
            f"{place}: has {len(written):,} scores for {len(order):,} classes; list the names of the scored classes "
            'under the key "class".'
        )
    values = (value if type(value) is float else to_number(value, place, "a score") for value in written)
    return dict(zip(order, values, strict=True))
