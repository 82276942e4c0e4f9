"""The scores of translations: how well they reconstruct, how much they change, and what a classifier sees in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from readers.dataset import Batch
from readers.image_translation import Attributes
from readers.image_translation.description import find_name
from zoo.cv.image_translation.architecture import Translation
from zoo.cv.image_translation.edits import edit_name
from zoo.cv.image_translation.similarity import Moments, frechet_distance, mean_error, psnr, ssim
from zoo.task import Metric

if TYPE_CHECKING:
    from zoo.cv.image_translation.classifier import Classifier

_Edit = tuple[int, bool]  # an attribute, and whether it is added
_OF_PIXELS = ("reconstruction_error", "psnr", "ssim", "change")
_OF_CLASSIFIER = ("agreement", "frechet_distance", "fid")


class TranslationScores(Metric):
    """`classifier` opens the one of `eval.classifier`, if there is one.

    Between domains, the Fréchet distance compares the translations into a domain with its real images, and the score
    is the mean over the domains. With attributes, it compares all translations with all originals.
    """

    def __init__(self, description: Attributes, classifier: Callable[[], Classifier] | None = None) -> None:
        self._description = description
        self._classifier = classifier
        self._sums: dict[tuple[str, _Edit], np.ndarray] = {}  # a total and a count, by score and edit
        self._moments: dict[tuple[str, int], Moments] = {}  # by `real` or `made`, and by domain
        self._distance_name = ""
        self._distances: dict[int, float] | None = None  # they take seconds

    def __getstate__(self) -> dict[str, Any]:
        """Ranks send each other their sums, and not the classifier."""
        return vars(self) | {"_classifier": None}

    def _add(self, score: str, edit: _Edit, total: float, count: float = 1) -> None:
        self._sums[score, edit] = self._sums.get((score, edit), np.zeros(2)) + np.array([total, count])

    def _add_moments(self, key: tuple[str, int], moments: Moments) -> None:
        self._distances = None
        if self._moments.setdefault(key, moments) is not moments:
            self._moments[key].merge(moments)

    def update(self, predictions: Sequence[Translation], batch: Batch) -> None:
        edits = [(edit, bool(one.target[edit])) for one, edit in zip(predictions, batch["edit"].tolist(), strict=True)]
        for one, edit in zip(predictions, edits, strict=True):
            self._add("reconstruction_error", edit, mean_error(one.original, one.reconstruction))
            self._add("psnr", edit, psnr(one.original, one.reconstruction))
            self._add("ssim", edit, ssim(one.original, one.reconstruction))
            self._add("change", edit, mean_error(one.original, one.image))
        if self._classifier is not None:
            self._classify(self._classifier(), predictions, edits)

    def _classify(self, classifier: Classifier, predictions: Sequence[Translation], edits: Sequence[_Edit]) -> None:
        self._distance_name = classifier.distance_name
        made, found = classifier([one.image for one in predictions])
        real, _ = classifier([one.original for one in predictions])
        sets = (
            ("made", made, [one.target for one in predictions]),
            ("real", real, [one.attributes for one in predictions]),
        )
        for kind, features, vectors in sets:
            domains = np.argmax(vectors, axis=1) * self._description.are_domains
            for domain in np.unique(domains).tolist():
                self._add_moments((kind, domain), Moments(features[domains == domain]))
        for edit, own in zip(edits, found, strict=True):
            if expected := self._expected(edit, classifier.classes):
                self._add("agreement", edit, float(own[expected[0]] == expected[1]))

    def _expected(self, edit: _Edit, classes: Sequence[str]) -> _Edit | None:
        """The classifier's class that shows the edit, and whether it should be found. None if it has no such class."""
        attribute, is_added = edit
        names = self._description.classes
        if (own := find_name(names[attribute], classes)) is not None:
            return own, is_added
        is_pair = self._description.are_domains and len(names) == 2
        other = find_name(names[1 - attribute], classes) if is_pair else None
        return None if other is None else (other, False)

    def merge(self, other: TranslationScores) -> None:
        self._distance_name = self._distance_name or other._distance_name
        for (score, edit), sums in other._sums.items():
            self._add(score, edit, *sums)
        for key, moments in other._moments.items():
            self._add_moments(key, moments)

    def _by_domain(self) -> dict[int, float]:
        """The Fréchet distances of those with two or more images on each side."""
        if self._distances is None:
            usable = {key: moments for key, moments in self._moments.items() if moments.count > 1}
            domains = sorted(domain for kind, domain in usable if kind == "made" and ("real", domain) in usable)
            self._distances = {one: frechet_distance(usable["made", one], usable["real", one]) for one in domains}
        return self._distances

    def score_names(self) -> list[str]:
        return [*_OF_PIXELS, *(_OF_CLASSIFIER if self._classifier else ())]

    def _by_edit(self) -> dict[str, dict[_Edit, np.ndarray]]:
        edits = sorted({edit for _, edit in self._sums})
        scores = (*_OF_PIXELS, "agreement")
        found = {
            score: {edit: self._sums[score, edit] for edit in edits if (score, edit) in self._sums} for score in scores
        }
        return {score: sums for score, sums in found.items() if sums}

    def scores(self) -> dict[str, float]:
        scores = {
            score: float(np.divide(*np.sum(list(sums.values()), axis=0))) for score, sums in self._by_edit().items()
        }
        if distances := self._by_domain():
            scores[self._distance_name] = fmean(distances.values())
        return scores

    def per_class(self) -> dict[str, dict[str, float | None]]:
        """By edit, such as `add Glasses` or `to B`."""
        names = {edit: edit_name(*edit, self._description) for edit in sorted({edit for _, edit in self._sums})}
        columns: dict[str, dict[str, float | None]] = {
            score: {name: float(np.divide(*sums[edit])) if edit in sums else None for edit, name in names.items()}
            for score, sums in self._by_edit().items()
        }
        if self._description.are_domains and (distances := self._by_domain()):
            columns[self._distance_name] = {name: distances.get(edit[0]) for edit, name in names.items()}
        return columns
