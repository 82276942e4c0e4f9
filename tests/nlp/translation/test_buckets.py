"""An update of the large recipes joins several buckets, each padded and run by itself."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from readers.order import share_out
from readers.translation.buckets import Buckets, MixedBuckets, bucket_tokens, find_buckets
from readers.translation.dataset import Sentences
from tests.support import ROOT, make_step, make_task, weights_of

pair_lengths = st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=80)


class Pairs(Sentences):
    def __init__(self, lengths):
        self._lengths = lengths

    def __len__(self):
        return len(self._lengths)

    def lengths(self):
        return self._lengths

    def load(self, index, rng):
        source, target = (np.random.default_rng(index).integers(3, 300, size) for size in self._lengths[index])
        return {"source": source, "prefix": np.roll(target, 1), "target": target}


def varied(count, longest):
    rng = np.random.default_rng(0)
    return Pairs(rng.integers(2, longest - 2, (count, 1)) + rng.integers(0, 3, (count, 2)))


@given(pair_lengths, st.integers(1, 300), st.integers(1, 100), st.integers(1, 9))
def test_every_sample_comes_once_in_buckets_that_are_found_again(lengths, batch_tokens, limit, num_ranks):
    longest, size = np.max(lengths, axis=1), bucket_tokens(batch_tokens, limit)
    order, single = MixedBuckets(np.array(lengths), batch_tokens, limit, 3), Buckets(longest[:, None], size, 3)
    batches, found = [order.indices(2, step) for step in range(len(order))], []
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    for batch in batches:
        buckets = [batch[rows] for rows in find_buckets(longest[batch], size)]
        found += [bucket.tolist() for bucket in buckets]
        assert len(buckets) * size <= batch_tokens
        shares = share_out(order, batch, num_ranks)
        assert len(shares) == num_ranks and np.concatenate(shares).tolist() == list(range(len(batch)))
        for rows in shares if num_ranks <= len(buckets) else ():
            assert all(batch[rows][own].tolist() in found for own in find_buckets(longest[batch[rows]], size))
    assert sorted(found) == sorted(single.indices(2, step).tolist() for step in range(len(single)))


@pytest.mark.parametrize("name", ["transformer_base", "transformer_big"])
def test_an_update_of_a_large_corpus_has_about_eight_lengths(name):
    pairs = varied(1_000_000, 60)
    order = make_task(name).order(pairs, training=True)
    updates = [pairs.lengths()[order.indices(0, step)].max(axis=1) for step in range(100)]
    assert 7 < np.mean([len(set(lengths)) for lengths in updates]) < 8.5
    assert 32_000 < np.median([lengths.sum() for lengths in updates]) <= 32_768


def test_a_run_without_the_setting_keeps_its_order():
    lengths = np.array([[3, 2], [2, 3], [3, 3], [5, 4], [2, 2], [4, 5], [3, 1], [6, 6], [2, 1], [4, 4]])
    stored = zoo.load(ROOT / "tests/formats/1/translation", {"train.batch_size": 10, "seed": 7})
    order = stored.task.order(Pairs(lengths), training=True)
    assert [order.indices(1, step).tolist() for step in range(5)] == [[1, 9], [7], [6, 0, 2], [8, 4], [3, 5]]


@pytest.mark.parametrize("micro_batch", [384, 40])
def test_buckets_give_the_update_of_one_padded_batch_without_its_padding(micro_batch):
    pairs, shapes = varied(500, 22), []
    mixed = make_task("transformer_base", "optimizer.name=sgd", "data.bucket_size=96", demo=True)
    batch = pairs.collate([pairs.load(index, None) for index in mixed.order(pairs, True).indices(0, 0)])
    steps = (
        make_step(mixed, micro_batch),
        make_step(make_task("transformer_base", "optimizer.name=sgd", demo=True), 9999),
    )
    steps[0].model.register_forward_pre_hook(lambda layer, inputs: shapes.append([ids.shape for ids in inputs]))
    results = [step(batch, 0, 0.1) for step in steps]
    assert results[0].loss == pytest.approx(results[1].loss, rel=1e-5)
    for name, expected in weights_of(steps[1].model).items():
        np.testing.assert_allclose(weights_of(steps[0].model)[name], expected, atol=1e-5, err_msg=name)
    passes = [source[0] * max(source[1], prefix[1]) for source, prefix in shapes]
    assert max(passes) <= min(micro_batch, 96) and sum(passes) <= mixed.count(batch) <= 384 < batch["source"].size


def test_two_ranks_and_a_resume_make_the_updates_of_one_process():
    settings = [
        "data.bucket_size=96",
        "optimizer.name=sgd",
        "data.workers=0",
        "log.visualdl=false",
        "decode.beam_size=1",
    ]

    def train(steps, **arguments):
        return zoo.train("transformer_base", None, [*settings, f"train.max_steps={steps}"], quiet=True, **arguments)

    train(1, out="parts")
    whole, parts = train(3), train(3, out="parts", resume=True, nproc=2)
    for name, expected in weights_of(whole.model).items():
        np.testing.assert_allclose(weights_of(parts.model)[name], expected, atol=1e-5, err_msg=name)
