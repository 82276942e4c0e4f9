from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import paddle
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import zoo
from readers.translation.dataset import pad
from readers.translation.tokenizers import END, PAD
from tests.export.support import converting_here
from tests.settings.probes import inputs_seen
from tests.support import make_step, make_task, relative_error, weights_of
from zoo.engine.passes import weighted_losses
from zoo.engine.step import build_model
from zoo.kernels import tuned
from zoo.kernels.elementwise import Mask
from zoo.nlp.translation.architecture import TranslationArchitecture
from zoo.nlp.translation.search import beam_search
from zoo.nlp.translation.seq2seq.architecture import Seq2SeqArchitecture
from zoo.runs.weights import count_parameters
from zoo.runtime.upload import to_tensor
from zoo.task import Inputs

SOURCE_VOCABULARY = 13
VOCABULARY = 11


def tiny(*overrides):
    """With every weight random, since fresh biases would hide a mix-up between gates."""
    vocabularies = [f"data.source_vocabulary_size={SOURCE_VOCABULARY}", f"data.vocabulary_size={VOCABULARY}"]
    task = make_task("seq2seq", "model.hidden=10", "model.num_layers=2", *vocabularies, *overrides, demo=True)
    model = build_model(task)
    rng = np.random.default_rng(0)
    for parameter in model.parameters():
        parameter.set_value(rng.normal(0, 1.5 * task.config.model.hidden**-0.5, parameter.shape).astype("float32"))
    return task, model


def padded_batch(lengths=((6, 3), (1, 7), (4, 1), (3, 5))):
    rng = np.random.default_rng(0)
    sources = [np.append(rng.integers(2, SOURCE_VOCABULARY, length - 1), END) for length, _ in lengths]
    targets = [np.append(rng.integers(2, VOCABULARY, length - 1), END) for _, length in lengths]
    return {
        "source": pad(sources),
        "prefix": pad([np.append(PAD, ids[:-1]) for ids in targets]),
        "target": pad(targets),
    }


def twin_of(task, model):
    torch = pytest.importorskip("torch")
    from benchmarks.twins.seq2seq import RecurrentTranslator, from_paddle

    twin = RecurrentTranslator(task, torch.device("cpu"))
    theirs = twin.build()
    theirs.load_state_dict(from_paddle(weights_of(model)))
    return twin, theirs


def loss_and_gradients(task, model, batch):
    (loss,) = weighted_losses(task, model, Inputs(batch, to_tensor), task.loss_weights(batch)).values()
    loss.backward()
    gradients = {name: parameter.grad.numpy().copy() for name, parameter in model.named_parameters()}
    model.clear_gradients()
    return loss.item(), gradients


def assert_matches_pytorch(task, model, batch):
    twin, theirs = twin_of(task, model)
    from benchmarks.twins.seq2seq import from_paddle

    expected = twin.loss(theirs, batch, task.loss_weights(batch), {})
    expected.backward()
    stock = loss_and_gradients(task, model, batch)
    with tuned(model):
        fast = loss_and_gradients(task, model, batch)
    for loss, gradients in (stock, fast):
        assert loss == pytest.approx(expected.item(), rel=2e-6)
        gradients = from_paddle(gradients)
        for name, parameter in theirs.named_parameters():
            if parameter.requires_grad:
                wanted = parameter.grad.numpy()
                np.testing.assert_allclose(gradients[name], wanted, 0, 2e-5 * np.abs(wanted).max() + 1e-8, err_msg=name)


@pytest.mark.parametrize("overrides", [[], ["model.tie_output=true", "loss.label_smoothing=0.1", "loss.per=token"]])
def test_loss_and_gradients_match_pytorch_with_padding(overrides):
    assert_matches_pytorch(*tiny(*overrides), padded_batch())


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 3), st.lists(st.tuples(*[st.integers(1, 6)] * 2), min_size=1, max_size=15))
@example(1, 1, [(1, 1)])
@example(70, 2, [(35, 14), (2, 3)] * 7)
def test_any_shape_matches_pytorch(hidden, num_layers, lengths):
    assert_matches_pytorch(*tiny(f"model.hidden={hidden}", f"model.num_layers={num_layers}"), padded_batch(lengths))


def test_the_fast_path_drops_the_same_units_in_both_passes(monkeypatch):
    """PyTorch is given the kernels' masks: the encoder's, then a step's part of the decoder's at each step."""
    task, model = tiny("model.dropout=0.4")
    batch = padded_batch()
    twin, theirs = twin_of(task, model)
    import torch

    from benchmarks.twins.seq2seq import from_paddle

    masks = [Mask(round(0.4 * 2**32), 1 / 0.6, seed, 7) for seed in (100, 2000)]
    draws = iter([Mask(0, 1.0, 0, 0)] * 2 + masks)  # nothing is dropped in the encoder, where PyTorch takes no mask
    monkeypatch.setattr(Mask, "draw", lambda *_: next(draws))
    with tuned(model):
        loss, gradients = loss_and_gradients(task, model, batch)
    ones = np.ones((7, 4, 10), np.float32)
    by_step = np.stack([mask.apply(ones, ones.copy()) for mask in masks], axis=1)
    factors = iter([1, *torch.from_numpy(by_step).flatten(0, 1)])
    theirs.encoder.dropout = 0
    theirs.dropout.forward = lambda x: x * next(factors)
    expected = twin.loss(theirs, batch, task.loss_weights(batch), {})
    expected.backward()
    assert 0.3 < (by_step == 0).mean() < 0.5
    assert loss == pytest.approx(expected.item(), rel=2e-6)
    for name, gradient in from_paddle(gradients).items():
        if "bias_hh" not in name:
            assert relative_error(gradient.numpy(), theirs.get_parameter(name).grad.numpy()) < 2e-5, name


def test_the_parameter_count_is_the_published_one():
    assert count_parameters(make_task("seq2seq").build_model()) == 26_927_616


def test_only_the_forget_gates_start_with_a_bias():
    biases = [array for name, array in weights_of(build_model(tiny()[0])).items() if name.endswith("bias")]
    assert [bias.tolist() for bias in biases] == [[0] * 10 + [1] * 10 + [0] * 20] * 4


def test_a_hook_on_a_decoders_layer_is_called_at_each_step():
    task, model = tiny()
    with inputs_seen(model.decoder.step.combine) as seen, tuned(model):
        loss_and_gradients(task, model, padded_batch())
    assert len(seen) == 7


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize(
    "frozen", ["encoder.*", "encoder.layers.0.bias", "source_embedding.*,encoder.layers.0.*", "decoder.*"]
)
def test_freezing_a_part_leaves_the_other_updates_as_they_are(frozen, kernels):
    def changes(*settings):
        step = make_step(tiny("optimizer.name=sgd", "optimizer.clip_norm=null", f"cpu.kernels={kernels}", *settings)[0])
        before = weights_of(step.model)
        step(padded_batch(), 0, 1.0)
        return {name: array - before[name] for name, array in weights_of(step.model).items()}

    whole = changes()
    for name, change in changes(f"train.freeze={frozen.split(',')}").items():
        is_frozen = any(fnmatch(name, pattern) for pattern in frozen.split(","))
        np.testing.assert_allclose(change, whole[name] * (not is_frozen), atol=1e-6, err_msg=name)


def test_micro_batches_change_neither_loss_nor_gradient():
    task, _ = tiny()
    whole, cut = (make_step(task, size)(padded_batch(), 0, 1e-3) for size in (28, 7))
    assert (cut.loss, cut.gradient_norm) == pytest.approx((whole.loss, whole.gradient_norm), rel=1e-5)


def test_recompute_drops_the_same_units():
    rates = ["model.dropout=0.3", "model.embedding_dropout=0.3"]
    none, plain, again = (
        make_step(tiny(*overrides)[0])(padded_batch(), 0, 1e-3)
        for overrides in ([], rates, [*rates, "train.recompute=true"])
    )
    assert again.gradient_norm == pytest.approx(plain.gradient_norm, rel=1e-5)
    assert none.gradient_norm != pytest.approx(plain.gradient_norm, rel=1e-3)


@paddle.no_grad()
def test_both_decoders_find_pytorchs_translations_alone_or_in_a_batch():
    task, model = tiny("decode.length_penalty=3", "decode.extra_length=3")
    twin, theirs = twin_of(task, model)
    source = padded_batch()["source"]
    expected = twin.translate(theirs.requires_grad_(False), {"source": source})
    assert len({one.ids for one in expected}) > 2

    def search(decoder, ids):
        limits = np.count_nonzero(ids != PAD, axis=1) + 3
        return beam_search(decoder(task.architecture, model, Inputs({"source": ids}, to_tensor)), limits, 4, 3)

    for decoder in (Seq2SeqArchitecture.decoder, TranslationArchitecture.decoder):  # the second is an export's
        alone = [search(decoder, ids[None, ids != PAD])[0] for ids in source]
        for found in (search(decoder, source), alone):
            assert [one.ids for one in found] == [one.ids for one in expected]
            assert [one.score for one in found] == pytest.approx([one.score for one in expected], rel=1e-5)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    quick = ["device=cpu", "data.workers=0", "log.visualdl=false", "train.max_steps=100", "eval.every_steps=100"]
    return zoo.train("seq2seq", None, quick, out=tmp_path_factory.mktemp("seq2seq") / "run", quiet=True)


def test_it_learns_and_reads_each_side_with_its_own_vocabulary(run):
    assert run.metrics["bleu"] > 8
    (found,) = run.predict("The old dog has seen the cat für")
    assert found["unknown"] == ["ü"]  # which the target's vocabulary has
    assert found["translation"].split()[0] in ("Der", "Die", "Das")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["paddle", "onnx"])
def test_an_export_translates_like_its_run(run, form, monkeypatch):
    if form == "onnx":
        converting_here(monkeypatch)
    zoo.export(run.path, "exported", form, quiet=True)
    sentences = ["The old dog has seen the cat.", "The cat.", "A bird sees the small king."]
    expected = run.predict(sentences)
    found = zoo.load("exported", quiet=True).predict(sentences)
    assert [one["translation"] for one in found] == [one["translation"] for one in expected]
    assert [one["score"] for one in found] == pytest.approx([one["score"] for one in expected], rel=1e-4)
    source, target = (Path(f"exported/{side}tokens.json").read_text("utf-8") for side in ("source_", ""))
    assert ("▁dog" in source, "▁dog" in target, "▁Hund" in target) == (True, False, True)
    assert Path("exported/source_sentencepiece.model").is_file()
