import numpy as np
import paddle
import pytest

from readers.translation.dataset import pad
from readers.translation.tokenizers import END, PAD
from tests.support import make_step, make_task, relative_error, weights_of
from zoo.engine.passes import weighted_losses
from zoo.engine.schedule import Schedule
from zoo.engine.step import build_model
from zoo.nlp.translation.search import beam_search
from zoo.nlp.translation.transformer.decoding import CachedDecoder
from zoo.runs.weights import count_parameters
from zoo.runtime.upload import to_tensor
from zoo.task import Inputs

VOCABULARY = 11


def tiny(*overrides):
    """With every weight random, since fresh biases and norms would hide a mix-up between them."""
    sizes = ["model.width=16", "model.ffn_width=24", f"data.vocabulary_size={VOCABULARY}"]
    task = make_task("transformer_base", *sizes, *overrides, demo=True)
    model, rng = build_model(task), np.random.default_rng(0)
    for parameter in model.parameters():
        parameter.set_value(parameter.numpy() + rng.normal(0, 0.2, parameter.shape).astype("float32"))
    return task, model


def sentences(lengths, seed):
    rng = np.random.default_rng(seed)
    return [np.append(rng.integers(2, VOCABULARY, length - 1), END) for length in lengths]


def padded_batch():
    targets = sentences([3, 7, 2, 5], 1)
    prefixes = [np.append(PAD, target[:-1]) for target in targets]
    return {"source": pad(sentences([6, 2, 4, 3], 0)), "prefix": pad(prefixes), "target": pad(targets)}


def uncached(model, source, prefix):
    """Log-probabilities of the token after `prefix`, from a whole pass over one sentence."""
    states = model(paddle.to_tensor(source[None]), paddle.to_tensor(np.array([prefix])))
    return paddle.nn.functional.log_softmax(model.logits(states)).numpy()[-1]


class UncachedDecoder:
    def __init__(self, model, sources):
        self.model, self.rows = model, [(source, []) for source in sources]

    def advance(self, tokens, count):
        self.rows = [(source, [*prefix, token]) for (source, prefix), token in zip(self.rows, tokens, strict=True)]
        scores = np.array([uncached(self.model, *row) for row in self.rows])
        ids = np.argsort(-scores, axis=1)[:, :count]
        return np.take_along_axis(scores, ids, 1), ids

    def keep(self, sentences, hypotheses):
        self.rows = [self.rows[index] for index in hypotheses]


def search(model, sources, beam_size, alpha=1.0):
    decoder = CachedDecoder(model, paddle.to_tensor(pad(sources)))
    return beam_search(decoder, np.array([len(source) + 3 for source in sources]), beam_size, alpha)


@pytest.mark.parametrize(("norm", "shared", "smoothing"), [("pre", True, 0.1), ("post", True, 0.1), ("pre", False, 0)])
def test_loss_and_gradients_match_pytorch_with_padding(norm, shared, smoothing):
    torch = pytest.importorskip("torch")
    from benchmarks.twins import transformer as twin

    task, model = tiny(f"model.norm={norm}", f"model.share_embeddings={shared}", f"loss.label_smoothing={smoothing}")
    batch = padded_batch()
    theirs = twin.TorchTransformer(VOCABULARY, 16, 24, 4, 2, 2, norm == "pre", shared, dropout=0)
    theirs.load_state_dict(twin.from_paddle(weights_of(model)))
    expected = twin.loss(theirs, **{name: torch.from_numpy(ids) for name, ids in batch.items()}, smoothing=smoothing)
    expected.backward()
    (loss,) = weighted_losses(task, model, Inputs(batch, to_tensor), task.loss_weights(batch)).values()
    loss.backward()
    gradients = twin.from_paddle(
        {name: np.zeros(p.shape) if p.stop_gradient else p.grad.numpy() for name, p in model.named_parameters()}
    )
    worst = max(relative_error(gradients[name].numpy(), p.grad.numpy()) for name, p in theirs.named_parameters())
    print(f"loss differs by {abs(loss.item() / expected.item() - 1):.1e}, the worst gradient by {worst:.1e}")
    assert loss.item() == pytest.approx(expected.item(), rel=1e-6)
    assert worst < 2e-5


@pytest.mark.parametrize(
    ("config", "overrides", "expected"),
    [
        ("transformer_base", [], 61_399_040),
        ("transformer_base", ["model.attention_bias=false"], 44_103_680 + 33_708 * 512),
        ("transformer_base", ["model.norm=post"], 44_138_496 + 33_708 * 512),
        ("transformer_big", [], 210_878_464),
    ],
)
def test_parameter_counts_are_the_published_ones(config, overrides, expected, monkeypatch):
    monkeypatch.setattr(paddle.nn.layer.common, "in_dynamic_mode", lambda: False)  # it would zero the padding's row
    with paddle.LazyGuard():
        assert count_parameters(make_task(config, *overrides).build_model()) == expected


def test_the_schedule_is_paddles_noam_at_the_models_width():
    ours, theirs = Schedule(make_task("transformer_big").config, 10), paddle.optimizer.lr.NoamDecay(1024, 8000, 2.0)
    for step in (1, 100, 8000, 90_000):
        theirs.step(step)
        assert ours(step - 1) == pytest.approx(theirs())


def test_micro_batches_change_neither_loss_nor_gradient():
    task, _ = tiny()
    whole, cut = (make_step(task, size)(padded_batch(), 0, 1e-3) for size in (28, 7))
    assert (cut.loss, cut.gradient_norm) == pytest.approx((whole.loss, whole.gradient_norm), rel=1e-5)


def test_recompute_drops_the_same_units():
    rates = ["model.dropout=0.2", "model.attention_dropout=0.2", "model.ffn_dropout=0.2"]
    none, plain, again = (
        make_step(tiny(*overrides)[0])(padded_batch(), 0, 1e-3)
        for overrides in ([], rates, [*rates, "train.recompute=true"])
    )
    assert again.gradient_norm == pytest.approx(plain.gradient_norm, rel=1e-5)
    assert none.gradient_norm != pytest.approx(plain.gradient_norm, rel=1e-2)


@pytest.mark.parametrize("norm", ["pre", "post"])
@paddle.no_grad()
def test_cached_decoding_equals_uncached(norm):
    (_, model), sources = tiny(f"model.norm={norm}"), sentences([5, 2, 3], 0)
    found = search(model, sources, 3, alpha=3)
    expected = beam_search(UncachedDecoder(model, sources), np.array([8, 5, 6]), 3, 3)
    assert [one.ids for one in found] == [one.ids for one in expected]
    assert [one.score for one in found] == pytest.approx([one.score for one in expected], rel=1e-5)
    assert max(len(one.ids) for one in found) > 4


@paddle.no_grad()
def test_beam_one_is_greedy():
    (_, model), sources = tiny(), sentences([5, 2, 3, 6], 2)
    for source, found in zip(sources, search(model, sources, 1), strict=True):
        prefix = [PAD]
        while prefix[-1] != END and len(prefix) <= len(source) + 3:
            prefix.append(1 + int(uncached(model, source, prefix)[1:].argmax()))
        assert found.ids == tuple(token for token in prefix[1:] if token != END)


@paddle.no_grad()
def test_a_sentence_translates_the_same_alone_or_in_a_batch():
    (_, model), sources = tiny(), sentences([7, 2, 3, 6, 4], 3)
    together, alone = search(model, sources, 4, 3), [search(model, [source], 4, 3)[0] for source in sources]
    assert [one.ids for one in together] == [one.ids for one in alone]
    assert [one.score for one in together] == pytest.approx([one.score for one in alone], rel=1e-5)
    assert len({one.ids for one in together}) > 2
