"""A file of results passes the checks that annotations pass."""

import json
from pathlib import Path

import pytest

import zoo
from readers.plausibility import renumbering
from tests.readers.account.checking import (
    DETECT,
    LOCALISE,
    TRANSLATE,
    advice,
    corpus,
    put,
    said,
    score,
    warnings,
)
from tests.readers.detection import files as coco
from tests.readers.temporal import folders as videos


def write(content, name="results.json"):
    Path(name).write_text(json.dumps(content) if name.endswith("json") else "".join(f"{line}\n" for line in content))
    return name


def detections(box=lambda x, y, w, h: [x, y, w, h], shift=0):
    content = coco.document()
    content["categories"].insert(0, {"id": 0, "name": "pets"})
    coco.write(content, content)
    return [
        {"image_id": one["image_id"], "category_id": one["category_id"] + shift, "bbox": box(*one["bbox"]), "score": 1}
        for one in content["annotations"]
    ]


def test_right_detections_raise_no_doubt_and_shifted_ids_do():
    assert warnings(score(DETECT, write(detections()))) == ["class without objects is unscored"]
    assert "other ids: 0 on 1 (cat), 1 on 2 (dog)" in said(score(DETECT, write(detections(shift=-1))))


@pytest.mark.parametrize(
    "box",
    [
        lambda x, y, w, h: [x, y, x + w, y + h],
        lambda x, y, w, h: [x + w / 2, y + h / 2, w, h],
        lambda x, y, w, h: [(x + w / 2) / 60, (y + h / 2) / 40, w / 60, h / 40],
    ],
)
def test_boxes_in_another_format_are_refused_until_it_is_set(box):
    with pytest.raises(zoo.InputError, match="they match 6 objects, against 0") as raised:
        score(DETECT, write(detections(box)))
    mended = score(DETECT, "results.json", *advice(str(raised.value), "data.results_box_format"))
    assert mended["metrics"]["box_ap"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda rows: rows * 2, "duplicate result"),
        (lambda rows: [{**row, "bbox": [value / 2 for value in row["bbox"]]} for row in rows], "0.5 times as wide"),
        (lambda rows: rows[:2], "has no result for 2 of the 3 images with objects"),
        (lambda rows: [{**row, "bbox": [10 * value for value in row["bbox"]]} for row in rows], "wholly outside"),
    ],
)
def test_other_faults_of_detections_are_warned_of(change, warning):
    assert warning in said(score(DETECT, write(change(detections()))))


def test_a_weak_model_is_not_taken_for_renumbered():
    assert renumbering([(0, 1)] * 10 + [(2, 1)] * 10 + [(1, 1)] * 3) == {}
    assert renumbering([(n % 3, n // 3 % 3) for n in range(90)]) == {}
    assert renumbering([(0, 0)] * 40 + [(1, 2)] * 5) == {}


@pytest.mark.parametrize(
    ("scale", "labels", "warning"),
    [
        (1, ("run", "jump"), None),
        (30, ("run", "jump"), "look like frames or rows"),
        (1 / 15, ("run", "jump"), "look like fractions"),
        (1, ("jump", "run"), "look shifted or renumbered"),
    ],
)
def test_segments_in_another_unit_or_under_other_classes_are_warned_of(scale, labels, warning):
    videos.write_annotations(videos.database())
    spans = ([scale, 4 * scale], [5 * scale, 8.5 * scale])
    found = [{"label": label, "segment": span, "score": 0.5} for label, span in zip(labels, spans, strict=True)]
    report = score(LOCALISE, write({"results": {"v4": found, "v5": found}}))
    assert warning in warnings(report)[0] if warning else warnings(report) == []


def test_published_detections_raise_no_doubt(shared_data):
    folder = shared_data("thumos14_eval")
    report = zoo.score(LOCALISE, folder / "scnn_detections_tiou0.3.txt", folder, split="test", quiet=True)
    assert not [note for note in report["detected"] if note.startswith("Warning")]


def translations():
    english, german = corpus("valid")
    references = [f"Er sagt {line.lower()[:-1]}." for line in german]
    put("valid.de", references)
    return english, references, [line.replace("cde", "cd", 1) for line in references]


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda sources, lines: lines, None),
        (lambda sources, lines: sorted(lines), "are unrelated"),
        (lambda sources, lines: [f"H-{n}\t-0.5\t{line}" for n, line in enumerate(lines)], "fairseq's log"),
        (lambda sources, lines: sources, "are the source itself"),
        (lambda sources, lines: [*lines[:20], *lines[21:], ""], "from line 2"),
        (lambda sources, lines: [f"{line[:-1]} ." for line in lines], "is tokenised, but the references are raw text"),
        (lambda sources, lines: [line.replace("sagt", "sa@@ gt") for line in lines], "is split into pieces"),
    ],
)
def test_translations_must_be_written_as_their_references(change, warning):
    sources, _, lines = translations()
    report = score(TRANSLATE, write(change(sources, lines), "out.txt"))
    assert warning in said(report) if warning else warnings(report) == []


def test_translations_in_lower_case_can_be_scored_without_case():
    *_, lines = translations()
    cased = score(TRANSLATE, write(lines, "out.txt"))["metrics"]["bleu"]
    report = score(TRANSLATE, write([line.lower() for line in lines], "out.txt"))
    mended = score(TRANSLATE, "out.txt", *advice(said(report), "metric.lowercase"))
    assert report["metrics"]["bleu"] < cased == mended["metrics"]["bleu"]


def test_tokenised_references_do_not_pass_for_raw_text():
    _, references, lines = translations()
    put("valid.de", [f"&quot; {line[:-1]} ." for line in references])
    report = score(TRANSLATE, write([f"&quot; {line[:-1]} ." for line in lines], "out.txt"))
    assert ["valid.de are tokenised and escaped" in warning for warning in warnings(report)] == [True]
