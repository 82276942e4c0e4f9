"""A run of pretraining, and what is made of it."""

import json

import numpy as np
import pytest

import zoo
from tests.support import weights_of

QUICK = ["device=cpu", "data.workers=0", "log.visualdl=false"]
TINY = "model.layers=1 model.width=32 model.heads=2 model.ffn_width=32 model.positions=24 model.vocabulary_size=150"
INPUTS = ["The [MASK] lives in the forest.", ("The owl sleeps.", "The owl eats mice.")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = [*QUICK, *TINY.split(), "train.max_steps=60", "train.batch_size=16", "optimizer.lr=1e-2"]
    return zoo.train("bert_pretrain", None, settings, out=tmp_path_factory.mktemp("pretrained") / "run", quiet=True)


def test_it_learns_and_is_scored_on_the_same_masks_whatever_the_seed(run):
    assert run.metrics["masked_lm_loss"] < 0.75 * np.log(150)
    again = zoo.load(run.path, ["seed=5", "eval.batch_size=7"], quiet=True).evaluate()
    assert again["metrics"] == pytest.approx(run.metrics, rel=1e-5)
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "Masked tokens" in page and "Predicted tokens" in page


def test_fine_tuning_takes_its_sizes_its_vocabulary_and_its_encoder(run):
    data = zoo.sample("bert", "reviews")
    frozen = ["train.max_steps=1", "train.freeze=[backbone.*,pooler.*]", "data.max_length=24", "data.max_unknown=1"]
    tuned = zoo.train("bert", data, [*QUICK, f"model.pretrained={run.path}", *frozen], quiet=True)
    assert (tuned.task.config.model.width, tuned.task.config.model.layers) == (32, 1)
    assert tuned.task.description.tokenizer == run.task.description.tokenizer
    before, after = weights_of(run.model), weights_of(tuned.model)
    assert after.keys() - before.keys() == {"classifier.weight", "classifier.bias"}
    assert all(np.array_equal(after[name], before[name]) for name in after.keys() & before.keys())


def test_it_goes_on_from_a_run_and_without_next_sentence(run):
    settings = [f"model.pretrained={run.path}", "model.next_sentence=false", "optimizer.lr=1e-6", "train.max_steps=1"]
    later = zoo.train("bert_pretrain", None, [*QUICK, *settings], quiet=True)
    assert list(later.metrics) == ["masked_lm_accuracy", "masked_lm_loss", "loss"]
    assert later.metrics["masked_lm_loss"] == pytest.approx(run.metrics["masked_lm_loss"], rel=0.1)
    assert "follows" not in later.predict([("A [MASK].", "A cow.")])[0]


def test_each_bad_input_gets_its_own_error(run, tmp_path):
    (tmp_path / "lines.txt").write_text("the [MASK]\n\nthe owl\n[MASK]\t\ta\n" + "owl [MASK] " * 12)
    first, *others = run.predict([tmp_path / "lines.txt"], keep_going=True)
    assert len(first["masks"]) == 1 and json.dumps(first)
    causes = ["lines.txt:3: has no [MASK]", "lines.txt:4: has 3 texts", "lines.txt:5: has 26 tokens"]
    assert all(cause in report["error"] for cause, report in zip(causes, others, strict=True))


@pytest.mark.parametrize("form", ["paddle", pytest.param("onnx", marks=pytest.mark.slow)])
def test_an_export_fills_in_the_same_up_to_the_last_position(run, form):
    run.export("served", format=form)
    served = zoo.load("served", quiet=True)
    (filled, pair), (expected, expected_pair) = (model.predict(INPUTS) for model in (served, run))
    assert filled["text"] == expected["text"]
    assert filled["masks"][0][0]["score"] == pytest.approx(expected["masks"][0][0]["score"], abs=1e-5)
    assert (pair["masks"], pair["follows"]) == ([], pytest.approx(expected_pair["follows"], abs=1e-5))


def test_the_vocabulary_is_learned_in_either_case_or_named(tmp_path):
    (tmp_path / "a.txt").write_text("A b\n\nB a\n\nb b")
    (tmp_path / "mine.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nc\n")

    def size(*settings):
        return zoo.check("bert_pretrain", "a.txt", ["data.validate_on=none", *settings], quiet=True)["vocabulary_size"]

    assert (size(), size("data.lowercase=false"), size("data.vocabulary=mine.txt")) == (7, 9, 8)


def test_only_bert_is_pretrained():
    with pytest.raises(zoo.InputError, match="model.name must be bert"):
        zoo.check("bert_pretrain", None, ["model.name=xlnet"], quiet=True)
