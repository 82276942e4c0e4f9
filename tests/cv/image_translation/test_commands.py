"""A trained generator as users meet it: the report, `predict`, `eval` with a classifier, and `export`."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import paddle
import pytest
from PIL import Image

import zoo
from readers.image_translation import Attributes
from tests.cv.image_translation.tiny import SHORT, THREE_DOMAINS, settings_of
from tests.export.support import STORED, converting_here
from tests.settings.probes import num_parameters
from tests.support import run_command, train_tiny
from zoo.config import load_config
from zoo.cv.image_translation.config import TranslateConfig
from zoo.cv.image_translation.edits import requested_vectors
from zoo.cv.image_translation.similarity import Moments, frechet_distance
from zoo.reporting.board import Board

SIZE = 16
NAN = np.nan


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return zoo.sample("stargan", tmp_path_factory.mktemp("faces"))


@pytest.fixture(scope="module")
def trained(faces, tmp_path_factory):
    @functools.cache
    def of(config):
        overrides = [*settings_of(config), *SHORT, "optimizer.lr=0.01"]
        return zoo.train(config, faces, overrides, out=tmp_path_factory.mktemp(config), quiet=True).path

    return of


def face(faces):
    return np.asarray(Image.open(faces / "valA" / "000.png").resize((SIZE, SIZE), Image.Resampling.BICUBIC))


def by_hand(layer, image, *vectors):
    pixels = paddle.to_tensor(image.transpose(2, 0, 1)[None] / np.float32(127.5) - 1)
    made = layer(pixels, *(paddle.to_tensor([vector], "float32") for vector in vectors))
    return made if isinstance(made, tuple) else made.numpy()[0].transpose(1, 2, 0) * 127.5 + 127.5


def predicted(model, image, *overrides):
    (report,) = zoo.load(model, list(overrides), quiet=True).predict(image, out="out")
    return report, np.asarray(Image.open(report["files"][0]))


def test_cyclegan_translates_in_the_direction_that_is_asked_for(trained, faces):
    run = trained("cyclegan")
    model = zoo.load(run).model
    for settings, layer, back, names in [
        ([], model.generator_a_to_b, model.generator_b_to_a, ("A", "B")),
        (["translate.direction=BtoA"], model.generator_b_to_a, model.generator_a_to_b, ("B", "A")),
    ]:
        report, image = predicted(run, face(faces), *settings)
        assert (report["from"], report["to"]) == names
        np.testing.assert_allclose(image, by_hand(layer, face(faces)), atol=0.6)
        error = np.abs(by_hand(back, image) - face(faces)).mean() / 255
        assert report["reconstruction_error"] == pytest.approx(error, abs=1e-3)


def test_stgan_is_told_the_change_and_reconstructs_without_one(trained, faces):
    generator = zoo.load(trained("stgan")).model.generator
    report, image = predicted(trained("stgan"), face(faces), "translate.add=Hat", "translate.remove=[glasses]")
    assert (report["added"], report["removed"]) == (["hat"], ["glasses"])
    np.testing.assert_allclose(image, by_hand(generator, face(faces), [-1, 1]), atol=0.6)
    error = np.abs(by_hand(generator, face(faces), [0, 0]) - face(faces)).mean() / 255
    assert report["reconstruction_error"] == pytest.approx(error, abs=1e-3)


def test_stargan_keeps_the_attributes_that_are_stated_or_that_its_discriminator_sees(trained, faces):
    run = zoo.load(trained("stargan"), ["translate.add=glasses"], quiet=True)
    head = run.model.discriminator.attributes[0].conv.weight
    seen = []
    for _ in range(2):
        head.set_value(-head)
        has_hat = by_hand(run.model.discriminator, face(faces))[1][0, 1].item() > 0
        seen += run.predict(face(faces))[0]["attributes"][1:] or [None]
        assert (seen[-1] == "hat") == has_hat
    assert set(seen) == {"hat", None}
    report, image = predicted(run.path, face(faces), "translate.add=glasses", "translate.source=[hat]")
    assert (report["attributes"], report["added"]) == (["glasses", "hat"], ["glasses"])
    np.testing.assert_allclose(image, by_hand(run.model.generator, face(faces), [1, 1]), atol=0.6)


PAIR = Attributes(classes=("no_hat", "hat"), are_domains=True)
HAIR = Attributes(classes=("hat", "red", "blue"), exclusive=((1, 2),))


@pytest.mark.parametrize(
    ("description", "asked", "expected"),
    [
        (PAIR, {"add": "hat"}, ([1, 0], [0, 1])),
        (PAIR, {"remove": "hat"}, ([0, 1], [1, 0])),
        (THREE_DOMAINS, {"add": "b"}, ([NAN, 0, NAN], [0, 1, 0])),
        (THREE_DOMAINS, {"add": "b", "remove": "c"}, ([0, 0, 1], [0, 1, 0])),
        (HAIR, {}, ([0, NAN, NAN], [1, NAN, NAN])),
        (HAIR, {"add": "red"}, ([NAN, 0, NAN], [NAN, 1, 0])),
        (HAIR, {"add": "red", "source": ["blue", "hat"]}, ([1, 0, 1], [1, 1, 0])),
        (HAIR, {"add": ["red", "blue"]}, "red excludes blue"),
        (HAIR, {"add": "red", "remove": "Red"}, "both name red"),
        (HAIR, {"direction": "AtoB"}, "needs two domains"),
        (HAIR, {"remove": "hats"}, r"translate.remove: the model has no 'hats' \(did you mean hat\?\)"),
        (THREE_DOMAINS, {"remove": "a"}, "does not determine the target domain"),
        (THREE_DOMAINS, {"add": "a", "source": []}, "exactly one domain"),
    ],
)
def test_what_is_asked_of_predict(description, asked, expected):
    if isinstance(expected, str):
        with pytest.raises(zoo.InputError, match=expected):
            requested_vectors(TranslateConfig(**asked), description)
    else:
        np.testing.assert_array_equal(requested_vectors(TranslateConfig(**asked), description), expected)


def test_the_command_says_what_it_did_and_replaces_no_image_of_the_users(trained, faces):
    Path("mine").mkdir()
    shutil.copy(faces / "valB" / "000.png", "mine/me.png")
    done = run_command("predict", trained("stgan"), "mine", "-o", "translate.remove=glasses", "--out", "out")
    assert done.stdout.splitlines()[-1].startswith("mine/me.png: removed glasses (the pixels change by")
    assert {path.name for path in Path("out").iterdir()} == {"me.png", "00000-me.comparison.png", "predictions.json"}
    with pytest.raises(zoo.InputError, match="would replace it; choose another --out"):
        zoo.load(trained("stgan")).predict("mine", out="mine")
    assert Path("mine/me.png").read_bytes() == (faces / "valB" / "000.png").read_bytes()


def test_every_evaluation_shows_the_same_images(faces, monkeypatch):
    shown = {}
    show = Board.show

    def note(board, evaluation):
        shown.setdefault(evaluation.step, evaluation)
        show(board, evaluation)

    monkeypatch.setattr(Board, "show", note)
    overrides = [*settings_of("cyclegan"), *SHORT, "log.visualdl=true", "eval.every_steps=1", "optimizer.lr=0.01"]
    run = zoo.train("cyclegan", faces, overrides, quiet=True)
    assert list(shown) == [1, 2, 3, 4]

    def photos(title):
        return {tuple(one.exhibit.pictures[title].photo for one in own.samples) for own in shown.values()}

    assert (len(photos("Input")), len(photos("Translated"))) == (1, 4)
    assert {one.exhibit.notes["Edit"] for one in shown[4].samples} == {"A to B", "B to A"}
    page = (run.path / "report.html").read_text()
    assert all(photo in page for photo in photos("Input").pop())
    assert "Validation change" in page and "unscored" not in page


def test_a_classifier_of_ones_own_gives_the_agreement_and_a_distance_that_is_not_called_fid(trained, faces):
    for split in ("train", "val"):
        for domain in "AB":
            shutil.copytree(faces / f"val{domain}", Path("classes", split, domain))
    judge = train_tiny("classes", "train.epochs=1", out="judge", quiet=True)
    run = zoo.load(trained("cyclegan"), ["eval.classifier=judge"], quiet=True)
    scores = run.evaluate()
    assert load_config("cyclegan", ["eval.classifier=judge"]).eval.classifier == str(judge.path.resolve())
    reports = zoo.load(trained("cyclegan"), quiet=True).predict(faces / "valA", out="made", pictures=False)
    made = judge.predict([report["files"][0] for report in reports], embeddings=True)
    real = [np.asarray(Image.open(path).resize((SIZE, SIZE))) for path in sorted((faces / "valB").iterdir())]
    sides = (
        Moments(np.array([one["embedding"] for one in side])) for side in (made, judge.predict(real, embeddings=True))
    )
    assert scores["per_class"]["frechet_distance"]["to B"] == pytest.approx(frechet_distance(*sides), rel=1e-2)
    assert scores["per_class"]["agreement"]["to B"] == np.mean([one["label"] == "B" for one in made])
    assert "fid" not in scores["metrics"] and "not FID" in run.task.score_remarks(scores["metrics"])[0]
    assert not run.task.is_higher_better("frechet_distance")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("eval.classifier=./nowhere", "eval.classifier: nowhere does not exist"),
        (f"eval.classifier={STORED / 'series'}", "is a model for series; name an image classifier"),
        ("eval.attributes=beard", "eval.attributes: the model has no 'beard'"),
        ("eval.score=agreement", "which this model and data do not give"),
    ],
)
def test_check_refuses_an_evaluation_that_would_fail(faces, setting, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.check("stgan", faces, [setting, "data.workers=0"], quiet=True)


def test_evaluation_changes_only_the_chosen_attributes(trained):
    scores = zoo.load(trained("stgan"), ["eval.attributes=hat"], quiet=True).evaluate()
    assert set(scores["per_class"]["psnr"]) == {"add hat", "remove hat"}


@pytest.mark.parametrize(
    ("config", "form"),
    [
        *((name, "paddle") for name in ("stargan", "stgan")),
        *(pytest.param(name, "onnx", marks=pytest.mark.slow) for name in ("stargan", "stgan")),
    ],
)
def test_an_export_holds_the_generator_alone_and_edits_as_its_run(config, form, trained, faces, monkeypatch, caplog):
    if form == "onnx":
        converting_here(monkeypatch)
    zoo.export(trained(config), "exported", form, quiet=True)
    settings = ["translate.add=hat", "translate.source=[glasses]", "data.eval_size=[24,32]"]
    found, expected = (predicted(model, face(faces), *settings)[1] for model in ("exported", trained(config)))
    assert found.shape == (24, 32, 3) and np.abs(found.astype(int) - expected).max() <= 1
    files = json.loads(Path("exported/export.json").read_text())["files"]
    if form == "paddle":
        generator = zoo.load(trained(config)).model.generator
        assert f"parameters: {num_parameters(generator)}\n" in Path("exported/README.md").read_text()
        headers = 60 * len(generator.parameters())
        assert 0 < Path("exported/infer.pdiparams").stat().st_size - 4 * num_parameters(generator) < headers
    assert not any(b"discriminator" in Path("exported", name).read_bytes() for name in files)
    predicted("exported", face(faces), "translate.add=hat")
    assert ("whether the inputs have glasses" in caplog.text) == (config == "stargan")


def test_a_run_starts_one_with_other_attributes(trained, faces, capsys):
    for config, fresh in (
        ("stargan", "generator.layers.0.conv, discriminator.attributes"),
        ("stgan", "generator.decoder"),
    ):
        overrides = [*settings_of(config), *SHORT, "train.max_steps=1", "data.attributes=hat"]
        zoo.train(config, faces, [*overrides, f"model.pretrained={trained(config)}"], out=config)
        assert f"the classes differ: {fresh}" in capsys.readouterr().out
