"""Text matching: hashing against Paddle's operator, PyramidDNN against PyTorch, the scores, and the commands."""

import csv
import json
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import label_ranking_average_precision_score, top_k_accuracy_score

import zoo
from benchmarks.twins.bert import from_zoo
from benchmarks.twins.pyramid_dnn import Matcher
from readers.errors import DataError
from readers.matching import TermHasher
from readers.matching.xxhash import xxh64
from tests.support import make_step, make_task, weights_of
from zoo.cli import main
from zoo.config import load_config
from zoo.nlp.matching import ranking
from zoo.nlp.matching.architecture import PyramidArchitecture
from zoo.nlp.matching.metric import retrieval_scores
from zoo.nlp.matching.task import Matching
from zoo.runs.weights import count_parameters

HASHER = TermHasher(1000, 5000, 3, 4, True, 6)
LABELLED = "query\tmatch\tlabel\nq1\ta\t1\nq1\tb\t1\nq1\tc\t0\nq2\tq1\t1\nq2\td\t0\nq3\te\t1\n"


def read(table, *overrides, name="train.tsv"):
    Path(name).write_text(table, encoding="utf-8")
    config = load_config("pyramid_dnn", ["data.validate_on=none", *overrides], demo=True)
    return Matching.read(config, Path(name), None)


def paddles_hash(rows, num_hashes, modulus):
    return paddle._legacy_C_ops.hash(paddle.to_tensor(rows), "num_hash", num_hashes, "mod_by", modulus).numpy()[..., 0]


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([1, 3, 1030]))
@settings(max_examples=20)
def test_the_hash_equals_paddles_operator(seed, length, count):
    rows = np.random.default_rng(seed).integers(2**62, size=(count, length))
    np.testing.assert_array_equal(xxh64(rows, 5) % 12_000_000, paddles_hash(rows, 5, 12_000_000))


def test_an_ngram_starts_at_each_term_and_ends_with_its_sequence():
    terms, ngrams = HASHER.padded([[[5, 6, 7], [8]], [[9], [0]]])
    assert terms.tolist() == [[5, 6, 7, 8], [9, 0, -1, -1]]
    windows = np.array([[5, 6, 7, 0], [6, 7, 0, 0], [7, 0, 0, 0], [8, 0, 0, 0]])
    expected = np.concatenate([paddles_hash(windows[:, :size].copy(), 3, 5000) for size in (2, 3, 4)])
    np.testing.assert_array_equal(ngrams[0], expected.T)
    assert (ngrams[1] >= 0).tolist() == [[True, True, False, False] * 3] * 3


@pytest.mark.parametrize(
    ("text", "words", "phrases", "is_cut"),
    [
        ("The U.S. can't!", "the u s can t", "the u.s can't", False),
        ("北京 天气\uff0c\uff35\uff33\uff22线", "北 京 天 气 usb 线", "北京 天气 usb线", False),
        ("今天北京的天气很好", "今 天 北 京 的 天", "今天北京的天", True),
        ("हिन्दी भाषा", "हिन्दी भाषा", "हिन्दी भाषा", False),
        ("?!", "", "", False),
    ],
)
def test_words_and_phrases(text, words, phrases, is_cut):
    assert HASHER.split(text) == ([words.split(), phrases.split()], is_cut)


@given(st.lists(st.text("aB1 .-'\t\0中。é\u0301ก😀", max_size=20), min_size=1, max_size=3))
@settings(max_examples=30)
def test_any_text_gives_rows_of_the_tables_whatever_is_beside_it(texts):
    ids = [HASHER.ids(HASHER.split(text)) for text in texts]
    for together, alone, rows in zip(HASHER.padded(ids), HASHER.padded(ids[-1:]), (1000, 5000), strict=True):
        assert together.max() < rows
        np.testing.assert_array_equal(together[-1][together[-1] >= 0], alone.ravel())


def test_the_original_has_384_million_parameters():
    with paddle.LazyGuard():
        assert count_parameters(make_task("pyramid_dnn").build_model()) == 384_131_584


@pytest.mark.parametrize("setting", ["model.symmetric=false", "model.symmetric=true", "cpu.kernels=false"])
def test_outputs_and_updates_equal_pytorchs(setting):
    task = make_task("pyramid_dnn", setting, "model.table_range=0.3", demo=True)
    step = make_step(task, 2)
    twin = Matcher(task, torch.device("cpu"))
    model = twin.build()
    model.load_state_dict(from_zoo(weights_of(step.model), model))
    tables = {"params": [model.term_table.weight, model.ngram_table.weight], "lr": 3.2}
    optimizer = torch.optim.SGD([tables, {"params": model.projections.parameters()}], 1.0)
    rng = np.random.default_rng(0)
    for index in range(3):
        batch = task.architecture.random_batch(3, True, rng)
        batch |= {key: np.where(ids % 4, ids % 50, -1) for key, ids in batch.items() if key != "is_match"}
        loss = twin.loss(model, twin.prepare(batch), task.loss_weights(batch), {})
        loss.backward()
        norm = torch.cat([one.grad.to_dense().ravel() for one in model.parameters()]).norm()
        assert model.ngram_table.weight.grad.is_sparse
        optimizer.step()
        optimizer.zero_grad()
        result = step(batch, index, 1.0)
        assert (result.loss, result.gradient_norm) == pytest.approx((loss.item(), norm.item()), rel=1e-3)
    for path, ours in from_zoo(weights_of(step.model), model).items():
        np.testing.assert_allclose(ours, model.state_dict()[path], atol=1e-4, err_msg=path)
    found = task.architecture.infer_arrays(step.model, batch)
    for name, theirs in zip(("similarity", "query", "match"), twin.infer(model, twin.prepare(batch)), strict=True):
        np.testing.assert_allclose([one[name] for one in found], theirs.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("setting", "shapes"),
    [
        ("model.width=8", {"term_table": [10000, 8], "ngram_table": [20000, 2]}),
        ("model.term_rows=7", {"term_table": [7, 32]}),
        ("model.ngram_rows=7", {"ngram_table": [7, 8]}),
        ("model.hashes=2", {"ngram_table": [20000, 16]}),
    ],
)
def test_the_tables_sizes_bound_the_ids(setting, shapes):
    task = make_task("pyramid_dnn", setting, demo=True)
    model = task.build_model()
    assert {name: getattr(model, name).weight.shape for name in shapes} == shapes
    dataset = task.read_inputs([("one two", "three")])
    assert len(task.architecture.infer_arrays(model, dataset.collate([dataset.load(0, None)]))) == 1


def test_the_settings_of_terms_and_of_the_start():
    def shape(*overrides):
        dataset = make_task("pyramid_dnn", *overrides, demo=True).read_inputs([("a b c", "d")])
        return dataset.collate([dataset.load(0, None)])["query_ngrams"].shape[2]

    settings = ("seed=0", "model.phrases=false", "model.longest_ngram=2", "data.max_length=2")
    assert [shape(one) for one in settings] == [18, 9, 6, 12]
    for setting, limit in (("model.table_range=0.5", 0.5), ("seed=0", (6 / 32 / 10000) ** 0.5)):
        table = make_task("pyramid_dnn", setting, demo=True).build_model().ngram_table.weight.numpy()
        assert table.max() == pytest.approx(limit, rel=0.01)
    assert [
        len(make_step(make_task("pyramid_dnn", f"model.sparse={x}", demo=True)).sparse_tables)
        for x in ("true", "false")
    ] == [2, 0]


def test_a_negative_that_equals_the_match_costs_the_margin_and_nan_is_skipped():
    task = make_task("pyramid_dnn", "loss.margin=0.7", demo=True)
    step = make_step(task)
    batch = task.architecture.random_batch(2, True, np.random.default_rng(0))
    batch |= {f"negative_{kind}": batch[f"match_{kind}"][:, None] for kind in ("terms", "ngrams")}
    assert step(batch, 0, 0.0).loss == pytest.approx(0.7)
    step.model.term_table.weight.set_value(np.full((10000, 32), np.nan, np.float32))
    assert step(batch, 1, 0.0).skipped == "non-finite"


class Negated(PyramidArchitecture):
    def encode(self, model, inputs, side):
        return super().encode(model, inputs, side) * (-1 if side == "query" else 1)


def test_an_architecture_of_your_own():
    ours, own = (
        make_task("pyramid_dnn", f"model.name={name}", demo=True) for name in ("pyramid_dnn", f"{__name__}:Negated")
    )
    model, batch = ours.build_model(), ours.synthetic_batch(1, False)
    (first,), (second,) = (task.architecture.infer_arrays(model, batch) for task in (ours, own))
    assert second["similarity"] == -first["similarity"] != 0


def rows_of(query_ids, match_ids, is_match, vectors):
    query, match = vectors[query_ids], vectors[match_ids]
    return ranking.VectorRows(
        np.array(query_ids), np.array(match_ids), np.array(is_match), (query * match).sum(1), query, match
    )


def test_scores_equal_scikit_learns(monkeypatch):
    monkeypatch.setattr(ranking, "_MAX_CELLS", 100)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(80, 4))
    truth = rng.permutation(40)
    rows = rows_of(np.arange(40), 40 + truth, np.arange(40) < 30, vectors)
    scores = (vectors[:40] @ vectors[40:].T)[:30]
    expected = {f"recall{k}": top_k_accuracy_score(truth[:30], scores, k=k, labels=range(40)) for k in (1, 10)}
    expected["mrr"] = label_ranking_average_precision_score(np.eye(40)[truth[:30]], scores)
    assert retrieval_scores(rows.ranks(40).rank) == pytest.approx(expected)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(3, 12), st.booleans()), min_size=1, max_size=20),
    st.integers(4, 10),
)
@settings(max_examples=40)
def test_ranks_with_ties_several_matches_and_pools(table, max_candidates):
    vectors = np.random.default_rng(len(table)).integers(-1, 2, (13, 3)).astype(np.float32)
    candidates = sorted({match for _, match, _ in table})
    pools = np.array_split(candidates, -(-len(candidates) // max_candidates))
    expected = []
    for query in sorted({query for query, _, is_match in table if is_match}):
        scores = vectors @ vectors[query]
        matches = sorted(match for other, match, is_match in table if is_match and other == query)
        best = max(matches, key=scores.__getitem__)
        pool = next(pool for pool in pools if best in pool)
        expected.append(1 + sum(scores[one] >= scores[best] for one in pool if one not in (*matches, query)))
    assert rows_of(*map(list, zip(*table, strict=True)), vectors).ranks(max_candidates).rank.tolist() == expected


@pytest.mark.parametrize(("share", "expected"), [(1, {"c"}), (0, {"c", "d", "e"})])
def test_negatives_are_neither_matches_nor_the_query(share, expected):
    split = read(LABELLED, "data.negatives=60", f"data.hard_negatives={share}").splits["train"]
    drawn = split.dataset.load(0, np.random.default_rng(0))["negative_ids"]
    assert (len(drawn), {split.dataset.texts[one] for one in drawn}) == (60, expected)
    assert (len(split.dataset), split.details["queries"], split.details["candidates"]) == (4, 3, 6)


def test_labels_by_name_and_no_labels():
    graded = LABELLED.replace("\t1\n", "\tGood\n").replace("\t0\n", "\tbad\n")
    with pytest.raises(DataError, match=r"line 2: the label 'Good' is neither 1 nor 0; .*data\.match_labels"):
        read(graded)
    assert len(read(graded, "data.match_labels=good").splits["train"].dataset) == 4
    assert len(read(graded, "data.use_labels=false").splits["train"].dataset) == 6


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("text\tlabel\none\t1\ntwo\t0\n", "has one text per row"),
        (LABELLED.replace("\t1\n", "\t0\n"), "none of 6 rows is a match"),
        ("query\tmatch\na\tSame\nb\tsame\n", "has one candidate"),
    ],
)
def test_unusable_tables_are_refused(table, message):
    with pytest.raises(DataError, match=message):
        read(table)


def test_chinese_pairs_through_the_commands(capsys):
    cities = ["北京", "上海", "广州", "成都", "杭州", "西安", "南京", "武汉"]
    topics = ["天气", "美食", "房价", "地铁", "景点", "大学"]
    rows = [(f"{city}{topic}", f"关于{city}的{topic}", 1) for city in cities for topic in topics]
    rows += [(f"{city}天气", f"{city}的历史", 0) for city in cities]
    Path("data").mkdir()
    for split, part in (("train", [row for at, row in enumerate(rows) if at % 5]), ("dev", rows[::5])):
        lines = (json.dumps(dict(zip(("query", "title", "label"), row, strict=True))) for row in part)
        Path(f"data/{split}.jsonl").write_text("\n".join(lines))
    quick = ["device=cpu", "data.workers=0", "log.visualdl=false", "data.max_length=8", "eval.every_epochs=99"]
    config = load_config("pyramid_dnn", [*quick, "model.table_range=0.1", "train.epochs=1"], demo=True)
    run = zoo.train("pyramid_dnn", "data", config.model_dump(mode="json"), out="run", quiet=True)
    assert "Ranked ahead" in Path("run/report.html").read_text(encoding="utf-8")
    assert main(["eval", "run", "--out", "scored"]) == 0
    with Path("scored/ranks.csv").open() as file:
        assert np.mean([1 / int(row["rank"]) for row in csv.DictReader(file)]) == pytest.approx(run.metrics["mrr"])
    pooled = zoo.load("run", ["data.max_candidates=4"]).evaluate()["metrics"]
    assert pooled["recall10"] == 1 and pooled["mrr"] > run.metrics["mrr"]
    run.export("exported")
    capsys.readouterr()
    assert main(["predict", "exported", "北京天气 ||| 关于北京的天气", "--json"]) == 0
    (found,) = json.loads(capsys.readouterr().out)["predictions"]
    assert found["similarity"] == pytest.approx(
        run.predict([("北京天气", "关于北京的天气")])[0]["similarity"], abs=1e-5
    )


def test_fine_tuning_hashes_text_as_its_start_did():
    start = Path(__file__).parents[1] / "formats" / "1" / "matching"
    settings = [f"model.pretrained={start}", "data.workers=0", "log.visualdl=false", "train.max_steps=1"]
    model = zoo.train(
        "small/pyramid_dnn", zoo.sample("pyramid_dnn", "data"), settings, out="run", quiet=True
    ).config.model
    assert (model.width, model.longest_ngram, model.phrases) == (8, 4, True)


def test_the_list_says_why_there_is_no_cqdnn(capsys):
    assert main(["list"]) == 0
    assert "CQDNN is not included: it has no public definition" in capsys.readouterr().out
    assert main(["list", "--json"]) == 0
    assert [model["name"] for model in json.loads(capsys.readouterr().out)["not_included"]] == ["CQDNN"]
