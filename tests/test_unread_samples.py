"""What cannot be read, or is unfit to learn from, counts in a score as the field's own evaluator counts it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import f1_score, jaccard_score

import zoo
from readers.detection.truth import Detections
from tests.readers.detection import files as coco
from tests.readers.temporal import folders as temporal
from tests.readers.translation import corpora
from tests.scores import without_loss
from tests.support import at_step, tiny_config, train_tiny
from zoo.cli import main
from zoo.config import load_config
from zoo.config.plain_yaml import dump

QUICK = ["device=cpu", "data.workers=0", "log.visualdl=false", "eval.every_epochs=100"]


def demo_recipe(name, *overrides):
    Path("demo.yaml").write_text(dump(load_config(name, [*QUICK, *overrides], demo=True).model_dump(mode="json")))
    return "demo.yaml"


@pytest.mark.parametrize("as_lists", [False, True])
def test_an_unreadable_image_is_classified_wrongly(photos, as_lists, capsys):
    root = shutil.copytree(photos, Path("data"))
    for split in ("train", "val") if as_lists else ():
        lines = [f"{path.relative_to(root)} {path.parent.name}\n" for path in root.glob(f"{split}/*/*")]
        (root / f"{split}.txt").write_text("".join(lines))
    (root / "val/red/0.png").unlink() if as_lists else (root / "val/red/0.png").write_bytes(b"")
    (root / "val/blue/1.png").write_bytes(b"\x89PNG")
    assert main(["train", "-c", str(tiny_config()), "--data", "data", "--out", "run", "-o", "train.epochs=1"]) == 0
    assert main(["eval", "run"]) == 0
    run, remark = zoo.load("run"), "(read 7 of 9 samples; 2 counted as missed)"
    found = run.predict(root / "val", keep_going=True)
    right = sum(one.get("label") == Path(one["input"]).parent.name for one in found)
    assert (run.metrics["top1"], run.metrics["top5"]) == (right / 9, 7 / 9)
    assert run.summary["evaluated_samples"] == {"total": 9, "read": 7, "missed": 2}
    assert capsys.readouterr().out.count(remark) == 3 and remark in Path("run/report.html").read_text()


def test_so_is_one_that_goes_bad_during_the_run(photos, monkeypatch):
    root = shutil.copytree(photos, Path("data"))
    at_step(monkeypatch, 0, (root / "val/red/0.png").unlink)
    summary = train_tiny(root, "train.epochs=1").summary
    assert (summary["metrics"]["top5"], summary["evaluated_samples"]["read"]) == (8 / 9, 8)


def test_the_pixels_of_a_mask_without_an_image_are_missed(monkeypatch):
    root = zoo.sample("deeplabv3p", "data")
    images, masks = (sorted(root.glob(f"{kind}/val/*")) for kind in ("images", "masks"))
    for path in [*images[8:], *masks[8:]]:
        path.unlink()
    images[0].unlink()
    images[1].write_bytes(b"")
    masks[2].write_bytes(b"")
    at_step(monkeypatch, 0, images[3].unlink)
    run = zoo.train(demo_recipe("deeplabv3p", "train.max_steps=3"), root)
    true = [np.asarray(Image.open(path)) for path in (*masks[:2], *masks[3:8])]
    found = [np.full_like(mask, 200) for mask in true[:3]]
    found += [run.task.label(run.model, np.asarray(Image.open(path).convert("RGB"))) for path in images[4:8]]
    true, found = (np.concatenate([mask.ravel() for mask in side]) for side in (true, found))
    true, found = true[true != 255], found[true != 255]
    expected = {"miou": jaccard_score(true, found, labels=np.unique(true), average="macro")}
    expected["dice"] = f1_score(true, found, labels=np.unique(true), average="macro")
    assert without_loss(run.metrics) == pytest.approx(expected | {"pixel_accuracy": np.mean(true == found)})
    assert run.summary["evaluated_samples"] == {"total": 8, "read": 4, "missed": 3}
    assert run.evaluate()["metrics"] == run.metrics


def pycocotools_ap(results, kind):
    truth = COCO("data/valid/_annotations.coco.json")
    evaluation = COCOeval(truth, truth.loadRes([dict(record) for record in results]), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def damaged_coco():
    """Image 4 has no file, image 3 only an object outside it, and image 1 a repeated object and an empty one."""
    content = coco.document(4)
    content["annotations"] = [record for record in content["annotations"] if record["image_id"] != 3]
    odd = [(3, 1, (90, 90, 5, 5)), (1, 2, (30, 20, 20, 16)), (1, 1, (7, 7, 0, 0))]
    content["annotations"] += [coco.annotation(20 + number, *record) for number, record in enumerate(odd)]
    coco.write(val=content)


def test_a_file_of_detections_scores_as_in_pycocotools():
    damaged_coco()
    results = [{**record, "score": 1 - record["id"] / 10} for record in coco.document(4)["annotations"]]
    Path("results.json").write_text(json.dumps(results))
    scores = zoo.score("mask_rcnn", "results.json", "data", ["data.workers=0"])["metrics"]
    assert [scores["box_ap"], scores["mask_ap"]] == pytest.approx(
        [pycocotools_ap(results, k) for k in ("bbox", "segm")]
    )


def test_a_detector_scores_as_its_results_do_in_pycocotools(capsys, monkeypatch):
    boxes = np.array([[4.0, 6, 14, 18], [30, 20, 49, 35]])
    found = Detections((coco.HEIGHT, coco.WIDTH), boxes, np.array([0, 1]), np.array([0.9, 0.8]), ())
    monkeypatch.setattr("zoo.cv.detection.architecture.to_detections", lambda *arguments: found)
    damaged_coco()
    run = zoo.train(demo_recipe("mask_rcnn", "train.epochs=1", "model.masks=false"), "data")
    assert run.evaluate(out="out")["evaluated_samples"] == {"total": 4, "read": 3, "missed": 1}
    results = json.loads(Path("out/results.json").read_text())
    assert {record["image_id"] for record in results} == {1, 2, 3} and "failed" not in capsys.readouterr().out
    assert 0 < run.metrics["box_ap"] == pytest.approx(pycocotools_ap(results, "bbox"))


def test_a_video_without_features_keeps_its_truth(monkeypatch):
    root = zoo.sample("ctcn", "data")
    videos = json.loads((root / "annotations.json").read_text())["database"]
    scored = [root / "features" / f"{name}.npy" for name, video in videos.items() if video["subset"] == "validation"]
    scored[0].unlink()
    np.save(scored[1], np.load(scored[1]) * np.nan)
    at_step(monkeypatch, 0, scored[2].unlink)
    run = zoo.train(demo_recipe("ctcn", "train.epochs=5"), root)
    report = run.evaluate(out="out")
    assert report["evaluated_samples"] == {"total": len(scored), "read": len(scored) - 3, "missed": 3}
    assert zoo.score(run.path, "out/results.json")["metrics"] == without_loss(run.metrics)
    assert report["metrics"] == pytest.approx(run.metrics)
    assert run.metrics["map"] > 0


def odd_segments():
    """Video v4 has a repeated, a reversed and a late segment, and v5 only one that lies past its end."""
    videos = temporal.database()
    videos["v4"]["annotations"] += [{"label": "run", "segment": span} for span in ([1, 4], [7, 6], [15, 17])]
    videos["v5"]["annotations"] = [{"label": "jump", "segment": [16, 18]}]
    return videos


def test_every_segment_counts_as_in_activitynets_evaluator():
    temporal.write_annotations(odd_segments())
    found = {"v4": [("run", 1, 4, 0.9), ("run", 1, 3.9, 0.5), ("jump", 5, 8.5, 0.6)], "v5": [("jump", 2, 3, 0.7)]}
    results = {v: [{"label": a, "segment": [b, c], "score": d} for a, b, c, d in rows] for v, rows in found.items()}
    Path("results.json").write_text(json.dumps({"results": results}))
    report = zoo.score("ctcn", "results.json", temporal.ROOT, ["data.max_skipped=1"])
    assert report["per_class"]["map"] == pytest.approx({"run": 0.5, "jump": 0.25})  # from its eval_detection.py


def test_a_video_without_a_usable_segment_is_still_predicted():
    temporal.write(odd_segments())
    run = zoo.train(demo_recipe("ctcn", "train.epochs=2", "data.max_skipped=1"), temporal.ROOT)
    report = run.evaluate(out="out")
    assert json.loads(Path("out/results.json").read_text())["results"]["v5"]
    assert report["evaluated_samples"] == {"total": 2, "read": 2, "missed": 0}
    assert zoo.score(run.path, "out/results.json")["metrics"] == without_loss(report["metrics"])


def test_a_pair_with_an_empty_side_counts_as_in_sacrebleu():
    sources, references = ["", *corpora.ENGLISH, "A dog runs."], ["Ein Ball läuft.", *corpora.GERMAN, ""]
    data = corpora.write(
        {"train.en": corpora.ENGLISH, "train.de": corpora.GERMAN, "val.en": sources, "val.de": references}
    )
    run = zoo.train(demo_recipe("transformer_base", "train.max_steps=40", "data.vocabulary_size=60"), data)
    run.evaluate(out="out")
    lines = Path("out/translations.txt").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 6 and lines[0] == "" and lines[-1] != ""
    assert 0 < run.metrics["bleu"] == pytest.approx(sacrebleu.corpus_bleu(lines, [references]).score)
    assert zoo.score(run.path, "out/translations.txt")["metrics"] == without_loss(run.metrics)
