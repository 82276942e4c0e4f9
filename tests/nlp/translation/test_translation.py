import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import zoo
from readers.translation.dataset import Sentence
from tests.readers.translation.corpora import write
from tests.scores import without_loss
from tests.support import make_task
from zoo.cli import main
from zoo.memory.plan import largest_batch
from zoo.nlp.translation.config import BleuConfig
from zoo.nlp.translation.metric import Bleu, TranslatedSentence

QUICK = [
    *("device=cpu", "data.workers=0", "log.visualdl=false", "data.vocabulary_size=300", "data.max_length=24"),
    *("model.encoder_layers=1", "model.decoder_layers=1", "model.width=32", "model.ffn_width=32", "model.dropout=0"),
    *("train.batch_size=256", "optimizer.lr=1e-2", "schedule.warmup=10", "decode.beam_size=2", "decode.extra_length=4"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("translation")
    steps = ["train.max_steps=130", "checkpoint.every_steps=20", "checkpoint.keep=3", "data.cache=false"]
    data = zoo.sample("small/transformer", root / "data")
    return zoo.train("small/transformer", data, [*QUICK, *steps], out=root / "run", quiet=True)


def bleu(translations, references, *arguments, **values):
    metric = Bleu(BleuConfig(**values), *arguments)
    sentences = [Sentence(index, reference=text) for index, text in enumerate(references)]
    metric.update(
        [TranslatedSentence(text, 0, sentence) for text, sentence in zip(translations, sentences, strict=True)], {}
    )
    return metric


def test_bleu_equals_a_count_by_hand():
    metric = bleu(["The cat sat on a mat."], ["The cat sat on the red mat."])
    expected = 100 * math.exp(1 - 8 / 7) * (6 / 7 * 4 / 6 * 2 / 5 * 1 / 4) ** 0.25
    assert metric.scores() == pytest.approx({"bleu": expected, "length_ratio": 7 / 8})
    assert metric.signature().startswith("nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:")
    assert bleu(["a b c d"], ["A B C D"], lowercase=True).scores()["bleu"] == pytest.approx(100)
    assert bleu(["一只狗在跑"], ["一只狗在跑"], "chinese").scores()["bleu"] == pytest.approx(100)
    assert "|tok:none|" in bleu([], [], "spaced", True).signature()


def test_it_learns_and_its_written_translations_score_the_same(run, capsys):
    assert main(["eval", str(run.path), "--split", "test", "--out", "scored"]) == 0
    report, data = json.loads(Path("scored/scores.json").read_bytes()), Path(run.config.data.path)
    assert report["metrics"]["bleu"] > 50
    assert f"Signature: {run.summary['data']['splits']['val']['signature']}" in capsys.readouterr().out
    assert Path("scored/references.txt").read_bytes() == (data / "test.de").read_bytes()
    written = zoo.score("small/transformer", "scored/translations.txt", data, split="test")
    assert written["metrics"] == without_loss(report["metrics"])
    run.predict(data / "test.en", out="predicted")
    assert Path("predicted/translations.txt").read_bytes() == Path("scored/translations.txt").read_bytes()


def test_a_file_of_translations_may_have_lines_for_skipped_pairs_but_no_others():
    path = write(
        {"val.en": ["a", "", "c"], "val.de": ["w x y z", "lost", "p q r s"], "out": ["w x y z", "", "p q r s"]}
    )
    brevity = 100 * math.exp(1 - 9 / 8)  # for the word that is lost
    assert zoo.score("transformer_base", path / "out", path)["metrics"]["bleu"] == pytest.approx(brevity)
    write({"out": ["w x y z", "p q r s"]})
    assert zoo.score("transformer_base", path / "out", path)["metrics"]["bleu"] == pytest.approx(brevity)
    with pytest.raises(zoo.InputError, match="out has 1 lines, but .* has 3 pairs"):
        zoo.score("transformer_base", write({"out": ["w x y z"]}) / "out", path)


def test_a_checkpoint_alone_translates_and_tells_what_it_could_not_read(run):
    shutil.copytree(run.path / run.summary["checkpoint"], "alone")
    inputs = ["The dog sees the cat €", "", "gone.txt", "the dog " * 30]
    odd, blank, gone, long = zoo.load("alone", ["data.path=nowhere"]).predict(inputs, out="out", keep_going=True)
    assert (odd["unknown"], odd["cut"], long["cut"], blank["translation"]) == (["€"], False, True, "")
    assert "no such file" in gone["error"]
    assert Path("out/translations.txt").read_text("utf-8").split("\n")[:3] == [odd["translation"], "", ""]


def test_fine_tuning_keeps_the_vocabulary(run):
    sides = {"en": ["The cat sees the king."], "de": ["Die Katze sieht den König."]}
    path = write({f"{split}.{side}": lines for split in ("train", "val") for side, lines in sides.items()})
    tuned = zoo.train(
        "small/transformer", path, [*QUICK, "train.max_steps=1", f"model.pretrained={run.path}"], quiet=True
    )
    assert tuned.summary["data"]["vocabulary_sha256"] == run.summary["data"]["vocabulary_sha256"]
    assert tuned.history[0]["loss"] < 2.5
    shutil.copy(run.path / run.summary["checkpoint"] / "model.safetensors", "bare.safetensors")
    with pytest.raises(zoo.InputError, match="its vocabulary is unknown"):
        zoo.check("small/transformer", path, ["model.pretrained=bare.safetensors"])


def test_the_average_is_the_mean_of_the_newest_checkpoints(run):
    shutil.copytree(run.path, "run")
    shutil.copytree("run/checkpoints/step-00000100", "run/checkpoints/step-00000020")  # as an early best one stays
    for last, steps in ((["--last", "2"], (120, 130)), ([], (100, 120, 130))):
        assert main(["average", "run", *last]) == 0
        members = [load_file(f"run/checkpoints/step-{step:08d}/model.safetensors") for step in steps]
        for name, mean in load_file("run/checkpoints/average/model.safetensors").items():
            np.testing.assert_allclose(mean, np.mean([member[name] for member in members], axis=0), atol=1e-6)
    assert zoo.load("run/checkpoints/average", quiet=True).evaluate()["metrics"]["bleu"] > 50
    for arguments, message in (
        (("run", 4), "has kept 3 recent checkpoints, but the average needs 4"),
        (("run", 0), "at least 2"),
        (("run", 2, "run/checkpoints/step-00000100"), "neither empty nor an earlier average"),
        (("gone",), "is not a run"),
    ):
        with pytest.raises(zoo.InputError, match=message):
            zoo.average(*arguments)
    with pytest.raises(zoo.InputError, match="weights alone cannot resume"):
        zoo.train("run/config.yaml", resume="run/checkpoints/average", out="more")


@pytest.mark.parametrize("training", [True, False])
def test_the_costliest_batch_fills_its_size_and_the_search_takes_few_trials(training):
    task, trials = make_task("transformer_base"), []
    for size in (400, 1000, 4096, 5000, 32768):
        assert 0.75 * size <= task.count(task.synthetic_batch(size, training)) <= size

    def peak(size):
        trials.append(size)
        return 1000 + task.count(task.synthetic_batch(size, training))

    assert largest_batch(task, training, peak, 6000, 32768, 32768) == (19 * 256 if training else 16 * 306)
    assert len(trials) <= 6
