"""Text classification through the calls that users make, and its scores against scikit-learn and SciPy."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import paddle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paddle import nn
from scipy import stats
from sklearn import metrics

import zoo
from readers.subwords.files import WORDPIECE_SPECIALS, wordpiece
from tests.readers.account.checking import put
from tests.settings.probes import demo, dropouts, layers_of, outline, read, shapes
from tests.support import make_task
from zoo.config import override
from zoo.nlp.classification.metric import ClassScores, NumberScores

QUICK = ["device=cpu", "data.workers=0", "log.visualdl=false", "train.epochs=1"]
TINY = [*QUICK, "model.layers=1", "model.width=16", "model.heads=2", "model.ffn_width=16", "model.vocabulary_size=120"]
FRESH = [*TINY, "model.pretrained=null", "model.pretrained_needed=null"]
HOSTILE = "<script>alert(1)</script> the film is"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On the reviews without `not`, which a few steps learn. Two validation rows have the wrong label."""
    home = tmp_path_factory.mktemp("text")
    data = zoo.sample("bert", home / "data")
    for file in data.iterdir():
        lines = [line for line in file.read_text().splitlines() if " not " not in line]
        lines += [f"{HOSTILE} good.\tnegative", "The plot was bad.\tpositive"] * (file.stem == "dev")
        file.write_text("\n".join(lines))
    settings = [*FRESH, "train.epochs=4", "optimizer.lr=1e-2", "model.dropout=0", "data.max_length=40"]
    return zoo.train("bert", data, settings, out=home / "run", quiet=True)


def test_a_run_learns_and_its_report_shows_the_worst_mistakes_as_text(trained):
    assert trained.metrics["accuracy"] > 0.9
    page = (trained.path / "report.html").read_text(encoding="utf-8")
    assert "The plot was bad." in page and "&lt;script&gt;alert(1)" in page and HOSTILE not in page


def test_evaluation_writes_each_rows_prediction_by_its_line(trained):
    report = trained.evaluate(split="test", out="out")
    rows = list(csv.DictReader(Path("out/predictions.csv").read_text().splitlines()))
    labels = [line.split("\t")[1] for line in Path(trained.config.data.path, "test.tsv").read_text().splitlines()]
    assert [(int(row["line"]), row["label"]) for row in rows] == list(enumerate(labels, 1))[1:]
    assert report["metrics"]["accuracy"] == np.mean([row["label"] == row["prediction"] for row in rows])


def test_predict_takes_texts_lines_and_tables_in_their_order(trained):
    texts = ["The film is good.", "To me the long plot was dull.", "Fine."]
    typed = trained.predict(texts, probabilities=True, embeddings=True, out="out")
    assert [one["label"] for one in typed[:2]] == ["positive", "negative"]
    assert (len(typed[0]["embedding"]), list(typed[0]["probabilities"])) == (16, ["negative", "positive"])
    assert Path("out/predictions.csv").read_text().splitlines()[1].startswith("The film is good.,positive,0.")
    files = [
        put("lines.txt", texts),
        put("table.csv", ["id,text", *(f"{at},{text}" for at, text in enumerate(texts))]),
        put("bare.tsv", texts),
        put("records.jsonl", [json.dumps({"review": text}) for text in texts]),
    ]
    for file in files:
        assert [one["score"] for one in trained.predict(file)] == pytest.approx([one["score"] for one in typed])
    assert trained.predict(texts[2])[0]["score"] == pytest.approx(typed[2]["score"], abs=1e-6)  # without padding
    found = trained.predict(["good " * 50, " ", "absent.tsv", ("a", "b")], keep_going=True)
    assert found[0]["cut"] and not typed[0]["cut"]
    causes = ["has an empty text", "no such file", "has 2 texts, but the model takes one"]
    assert all(cause in one["error"] for cause, one in zip(causes, found[1:], strict=True))


def test_an_export_carries_the_vocabulary_and_scores_as_its_run(trained):
    from tokenizers import Tokenizer

    trained.export("export")
    assert zoo.load("export", quiet=True).evaluate()["metrics"]["accuracy"] == trained.metrics["accuracy"]
    assert Tokenizer.from_file("export/tokenizer.json").encode("Good").tokens == ["[CLS]", "good", "[SEP]"]


def test_an_export_finds_leaks_from_its_runs_data_and_not_from_the_data_that_it_was_compared_on(trained, capsys):
    learned = (Path(trained.config.data.path) / "train.tsv").read_text().splitlines()[1]
    new = ["A fine day.\tpositive", "A poor day.\tnegative"]
    put("train.tsv", ["text\tlabel", *new])
    put("dev.tsv", ["text\tlabel", *new, learned])
    trained.export("export", data="data")
    zoo.load("export").evaluate()
    (warning,) = [line for line in capsys.readouterr().out.splitlines() if "same text as in training" in line]
    assert "x1: dev.tsv line 4" in warning


def test_a_run_hands_on_its_sizes_and_vocabulary_and_need_not_stay(trained):
    start = shutil.copytree(trained.path, Path("start").absolute())
    pairs = [{"a": f"the {one} film", "b": "a good plot", "y": at / 4} for at, one in enumerate(["good", "bad"] * 4)]
    put("train.jsonl", list(map(json.dumps, pairs)))
    settings = [*QUICK, f"model.pretrained={start}", "train.batch_size=2", "data.validate_on=none"]
    settings.append("data.text_columns=[a,b]")
    zoo.train("bert", "data", [*settings, "train.stop_step=1"], out="run", quiet=True)
    shutil.rmtree(start)
    run = zoo.train("bert", "data", settings, out="run", resume=True, quiet=True)
    assert (run.summary["steps"], run.config.model.width) == (4, 16)
    assert run.task.description.tokenizer == trained.task.description.tokenizer
    as_tuple, as_text = run.predict([("the good film", "a good plot"), "the good film ||| a good plot"])
    assert as_tuple["value"] == as_text["value"]
    with pytest.raises(zoo.InputError, match="is not a pair of texts"):
        run.predict("one text")


def test_a_quantity_of_any_scale_is_learned_from_a_data_frame():
    words = {"tiny": 1e5, "small": 2e5, "large": 3e5, "huge": 4e5}
    rows = [(f"{word} house {at}", price + at + 0.5) for at in range(20) for word, price in words.items()]
    settings = [*FRESH, "train.epochs=12", "train.batch_size=8", "optimizer.lr=1e-2", "eval.every_epochs=12"]
    run = zoo.train("bert", pd.DataFrame(rows, columns=["description", "price"]), settings, out="run", quiet=True)
    assert run.metrics["pearson"] > 0.9
    assert run.predict("huge house")[0]["value"] == pytest.approx(4e5, rel=0.2)


def paddlenlp_folder(**config):
    """A tiny ERNIE as PaddleNLP 2.4 saves it."""
    width = 8
    sizes = {"word": 12, "position": 20, "token_type": 2}
    arrays = {f"embeddings.{name}_embeddings.weight": (rows, width) for name, rows in sizes.items()}
    layers = {f"self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
    layers |= {"linear1": (width, 6), "linear2": (6, width), "norm1": (width,), "norm2": (width,)}
    layers = {f"encoder.layers.0.{name}": shape for name, shape in layers.items()}
    for name, shape in (layers | {"embeddings.layer_norm": (width,), "pooler.dense": (width, width)}).items():
        arrays |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    arrays = {f"ernie.{name}": shape for name, shape in arrays.items()}
    arrays |= {"classifier.weight": (width, 2), "classifier.bias": (2,)}
    rng = np.random.default_rng(0)
    values = {name: rng.standard_normal(shape, np.float32) for name, shape in arrays.items()}
    paddle.save({name: paddle.to_tensor(x) for name, x in values.items()}, "theirs/model_state.pdparams")
    encoder = {"init_class": "ErnieModel", "hidden_size": width, "num_hidden_layers": 1, "num_attention_heads": 2}
    encoder |= {"intermediate_size": 6, "vocab_size": 12, "max_position_embeddings": 20, "hidden_act": "relu", **config}
    Path("theirs/model_config.json").write_text(
        json.dumps({"init_class": "ErnieForSequenceClassification", "init_args": [encoder]})
    )
    Path("theirs/vocab.txt").write_text("\n".join([*WORDPIECE_SPECIALS, *"好坏"]), encoding="utf-8")
    return values


def test_paddlenlps_classifier_converts_and_predicts_as_paddles_own_layers_do():
    values = paddlenlp_folder()
    zoo.convert("theirs", "ernie", "converted", ["bad", "good"], ["data.max_length=16"], quiet=True)
    shutil.rmtree("theirs")
    (found,) = zoo.load("converted", quiet=True).predict("好坏好", probabilities=True)

    layer = nn.TransformerEncoderLayer(8, 2, 6, 0.0, "relu", layer_norm_eps=1e-12)
    layer.set_state_dict({name.partition("layers.0.")[2]: x for name, x in values.items() if "layers.0." in name})
    own = {name.removeprefix("ernie.").removeprefix("embeddings."): paddle.to_tensor(x) for name, x in values.items()}
    x = own["word_embeddings.weight"][[2, 5, 6, 5, 3]] + own["position_embeddings.weight"][:5]
    x = nn.functional.layer_norm(
        x + own["token_type_embeddings.weight"][0], 8, own["layer_norm.weight"], own["layer_norm.bias"]
    )
    pooled = paddle.tanh(layer(x.unsqueeze(0))[0, 0] @ own["pooler.dense.weight"] + own["pooler.dense.bias"])
    expected = nn.functional.softmax(pooled @ own["classifier.weight"] + own["classifier.bias"]).tolist()
    assert found["probabilities"] == pytest.approx(dict(zip(("bad", "good"), expected, strict=True)), rel=1e-3)
    put("numbered.tsv", ["好\t1", "坏\t0", "好好\t1"])
    assert zoo.load("converted", quiet=True).evaluate("data/numbered.tsv")["class_counts"] == {"bad": 1, "good": 2}


def test_an_export_is_not_checked_beyond_the_positions_that_the_model_has():
    paddlenlp_folder()
    zoo.convert("theirs", "ernie", "converted", overrides=["data.max_length=20"], quiet=True)
    report = zoo.load("converted", quiet=True).export("export", inputs=["好" * 30])
    assert report["check"]["sizes"]["infer"]["length"][1] == 20


def test_a_vocabulary_that_is_missing_or_another_is_refused():
    paddlenlp_folder()
    put("train.tsv", [f"{'好坏'[at % 2] * (at + 1)}\t{at % 2}" for at in range(8)])
    put("other.txt", [*WORDPIECE_SPECIALS, *"坏好"])

    def check(*settings):
        return zoo.check("ernie", "data", ["model.pretrained=theirs", *settings], quiet=True)

    with pytest.raises(zoo.InputError, match="id 5 is '坏' here but '好' in the checkpoint's vocabulary"):
        check("data.vocabulary=other.txt")
    Path("theirs/vocab.txt").rename("kept.txt")
    with pytest.raises(zoo.InputError, match="comes without a vocabulary.*data.vocabulary"):
        check()
    with pytest.raises(zoo.InputError, match="absent.txt: does not exist; correct data.vocabulary"):
        check("data.vocabulary=absent.txt")
    assert check("data.vocabulary=kept.txt")["vocabulary_size"] == 7


@pytest.mark.parametrize("config", ["bert", "bert_pretrain"])
def test_a_vocabulary_with_more_segments_than_the_model_is_refused(config):
    from tokenizers import processors

    tokenizer = wordpiece([*WORDPIECE_SPECIALS, "a"], True).tokenizer
    tokenizer.post_processor = processors.TemplateProcessing("$A [CLS]:2", "$A $B:1 [CLS]:2", [("[CLS]", 2)])
    task = make_task(config, demo=True)
    task = type(task)(task.config, task.description.model_copy(update={"tokenizer": tokenizer.to_str()}))
    with pytest.raises(zoo.InputError, match="needs 3 segments .*but model.segments is 2.*set model.segments=3"):
        task.architecture.build_model()
    type(task)(override(task.config, {"model.segments": 3}), task.description).architecture.build_model()


def test_weights_whose_config_we_cannot_follow_are_refused():
    paddlenlp_folder(hidden_act="swish")
    with pytest.raises(zoo.InputError, match="sets hidden_act=swish, which is not supported"):
        zoo.convert("theirs", "ernie", "converted", overrides=TINY, quiet=True)
    paddlenlp_folder(problem_type="multi_label_classification")
    with pytest.raises(zoo.InputError, match="is a multi-label text classifier"):
        zoo.convert("theirs", "ernie", "converted", overrides=["data.max_length=16"], quiet=True)


def shouted(sample, rng):
    return {**sample, "text": f"{sample['text']} good" * 2}


def test_a_hook_changes_the_text_before_it_is_tokenised():
    from readers.hook import Hook

    dataset = read("bert", zoo.sample("bert", "data"), "data.max_length=64").splits["train"].dataset
    plain, changed = (one.load(0, None)["ids"] for one in (dataset, dataset.with_hook(Hook(f"{__name__}:shouted"))))
    assert len(changed) == 2 * (len(plain) - 1) + 2


class BagOfWords(nn.Layer):
    def __init__(self, vocabulary_size, num_classes, width):
        super().__init__()
        self.table = nn.Embedding(vocabulary_size, width)
        self.out = nn.Linear(width, num_classes)

    def forward(self, ids, segments, mask):
        return self.out((self.table(ids) * mask.astype("float32").unsqueeze(2)).sum(axis=1))


def test_a_users_own_network_trains():
    settings = [*QUICK, f"model.name={__name__}:BagOfWords", "model.args={width: 5}", "train.max_steps=2"]
    run = zoo.train("bert", None, settings, out="run", quiet=True)
    assert run.model.out.weight.shape == [5, 2] and "accuracy" in run.metrics


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=30), st.booleans())
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_class_scores_are_scikit_learns(pairs, is_binary):
    true, said = np.array(pairs).T % (2 if is_binary else 3)
    metric = ClassScores("ab" if is_binary else "abc", 1 if is_binary else None)
    metric.update([{"probabilities": row} for row in np.eye(3)[said]], {"label": true})
    expected = {
        "accuracy": metrics.accuracy_score(true, said),
        "f1": metrics.f1_score(true, said, average="binary" if is_binary else "macro", zero_division=0),
        "macro_f1": metrics.f1_score(true, said, average="macro", zero_division=0),
        "mcc": metrics.matthews_corrcoef(true, said),
    }
    assert metric.scores() == pytest.approx(expected)


def test_number_scores_are_scipys():
    true, said = np.random.default_rng(0).integers(6, size=(2, 40)).astype(np.float32)
    metric = NumberScores()
    metric.update([{"value": value} for value in said[:, None]], {"label": true})
    expected = [stats.pearsonr(true, said)[0], stats.spearmanr(true, said)[0]]
    expected += [metrics.mean_squared_error(true, said) ** 0.5, metrics.mean_absolute_error(true, said)]
    assert list(metric.scores().values()) == pytest.approx(expected, rel=1e-5)


def test_the_positive_class_can_be_chosen():
    batch = {"label": np.array([0, 0, 1])}
    scores = []
    for settings in ((), ("metric.positive_class=0",)):
        metric = make_task("bert", *settings).metric()
        metric.update([{"probabilities": np.array([1, 0])}] * 3, batch)
        scores.append(metric.scores()["f1"])
    assert scores == [0, 0.8]
    with pytest.raises(zoo.InputError, match="the data has negative, positive"):
        zoo.check("bert", None, ["metric.positive_class=good"], quiet=True)


def test_the_number_of_classes_must_be_the_datas():
    assert outline("bert", "model.num_classes=5").classifier.weight.shape == [64, 5]
    with pytest.raises(zoo.InputError, match="has 2 classes, but model.num_classes is 5"):
        zoo.check("bert", None, ["model.num_classes=5"], quiet=True)


def test_grouping_by_length_saves_padding_and_a_learned_vocabulary_keeps_case_if_told_to():
    data = read("bert", zoo.sample("bert", "data"), "data.lowercase=false")
    dataset = data.splits["train"].dataset
    assert "The" in data.description.subwords.tokens

    def padding(pool):
        order = make_task("bert", f"data.length_pool={pool}").order(dataset, training=True)
        lengths = [dataset.lengths[order.indices(0, step)] for step in range(len(order))]
        return sum(len(own) * own.max() for own in lengths) / dataset.lengths.sum() - 1

    assert padding(50) < 0.05 < 0.2 < padding(1)


@pytest.mark.parametrize(("config", "num_plain"), [("bert", 1 + 2 * 2 + 1), ("xlnet", 2 + 2 * 3 + 2)])
def test_where_each_dropout_acts(config, num_plain):
    task, model = demo(config, "model.dropout=0.2", "model.attention_dropout=0.3")
    rates = [rate for rate, _ in dropouts(task, model)]
    assert (rates.count(0.2), rates.count(0.3), len(rates)) == (num_plain, 2, num_plain + 2)


def test_weights_start_truncated_at_two_deviations():
    _, model = demo("bert")
    for layer in (*layers_of(model, nn.Linear)[:-1], model.backbone.words):
        values = layer.weight.numpy()
        assert np.abs(values).max() <= 0.04 and values.std() == pytest.approx(0.0176, rel=0.1)
    assert shapes(model.backbone, nn.Embedding) == [[200, 64], [512, 64], [2, 64]]
