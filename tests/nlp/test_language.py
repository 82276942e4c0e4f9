"""The LSTM language model: its recipes, its PyTorch twin, its state and its sampling."""

import math
from pathlib import Path

import numpy as np
import paddle
import pytest

import zoo
from readers.corpus.streams import Streams, TokenWindows
from readers.loader import Loader
from tests.support import make_step, make_task, relative_error, weights_of
from zoo.engine.passes import weighted_losses
from zoo.engine.schedule import Schedule
from zoo.nlp.language.architecture import draw
from zoo.nlp.language.config import GenerateConfig
from zoo.runs.weights import count_parameters, named_tensors
from zoo.task import Inputs

SMALL = ["model.hidden=12", "data.max_vocabulary=30", "data.window=5", "train.batch_size=4", "model.init_scale=0.8"]
QUICK = ["device=cpu", "log.visualdl=false"]


@pytest.fixture(scope="module")
def twins():
    pytest.importorskip("torch").set_num_threads(1)
    from benchmarks.twins import lstm

    return lstm


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    overrides = [*QUICK, "train.epochs=2", "model.num_layers=1"]
    return zoo.train("lstm_ptb", overrides=overrides, out=tmp_path_factory.mktemp("language"), quiet=True)


def batches_of(task):
    """Three batches of four streams, with padding in the last."""
    windows = TokenWindows(np.random.default_rng(0).integers(30, size=57), 5, 1)
    with Loader({"train": windows}, task.config.data) as loader:
        batches = list(loader.batches("train", Streams(len(windows), 4, True)))
    assert not batches[-1]["mask"].all()
    return batches


@pytest.mark.parametrize(
    ("name", "parameters", "epoch", "rate"),
    [
        ("lstm_ptb", 4_653_200, 5, 0.5),
        ("lstm_ptb_medium", 19_780_400, 7, 0.8),
        ("lstm_ptb_large", 66_034_000, 15, 1 / 1.15),
    ],
)
def test_the_recipes_have_the_published_size_and_rates(name, parameters, epoch, rate):
    task = make_task(name)
    assert count_parameters(task.build_model()) == parameters
    schedule, first = Schedule(task.config, 100), 100 * (epoch - 1)
    assert [schedule(step) for step in (0, first - 1, first, first + 99, first + 100)] == pytest.approx(
        [1, 1, rate, rate, rate**2]
    )


def test_loss_and_gradients_match_the_twin_with_padding_and_carried_state(twins):
    task = make_task("lstm_ptb", *SMALL)
    model, twin, carry, state = task.build_model(), twins.LanguageTwin(30, 12), {}, None
    for parameter in model.parameters():  # the biases start alike, which would hide a mix-up
        parameter.set_value(paddle.uniform(parameter.shape, min=-0.8, max=0.8))
    twin.load_state_dict(twins.from_zoo(weights_of(model)))
    for batch in batches_of(task):
        model.clear_gradients()
        twin.zero_grad()
        inputs = Inputs(batch, paddle.to_tensor, carry)
        ours = weighted_losses(task, model, inputs, task.loss_weights(batch))["window"]
        theirs, state = twin.loss(batch, state)
        ours.backward()
        theirs.backward()
        carry = {name: tensor.detach() for name, tensor in inputs.carry.items()}
        assert ours.item() == pytest.approx(theirs.item(), rel=1e-6)
        gradients = twins.from_zoo({name: p.grad.numpy() for name, p in named_tensors(model).items()})
        for name, parameter in twin.named_parameters():
            assert relative_error(gradients[name].numpy(), parameter.grad.numpy()) < 1e-5, name


@pytest.mark.parametrize(("micro_batch", "recompute"), [(4, False), (3, True), (1, False)])
def test_clipped_steps_follow_the_twin_however_the_batch_is_cut(twins, micro_batch, recompute):
    import torch

    task = make_task("lstm_ptb", *SMALL, "optimizer.clip_norm=1", f"train.recompute={recompute}")
    step, twin, state = make_step(task, micro_batch), twins.LanguageTwin(30, 12), None
    twin.load_state_dict(twins.from_zoo(weights_of(step.model)))
    for index, batch in enumerate(batches_of(task)):
        assert step(batch, index, 1.0).gradient_norm > 1
        twin.zero_grad()
        loss, state = twin.loss(batch, state)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 1)
        for parameter in twin.parameters():
            parameter.data -= parameter.grad
    for name, ours in twins.from_zoo(weights_of(step.model)).items():
        assert relative_error(ours.numpy(), twin.state_dict()[name].numpy()) < 1e-5, name


def test_dropout_and_state_resume_exactly_within_an_epoch():
    def train(out, steps):
        overrides = [*QUICK, *SMALL[:1], f"train.max_steps={steps}", "eval.batch_size=100"]
        return zoo.train("lstm_ptb_medium", None, overrides, out=out, resume=True, quiet=True).summary["weights_sha256"]

    assert train("parts", 2) != train("parts", 4) == train("whole", 4)


def test_perplexity_in_one_stream_is_that_of_the_twin_on_the_whole_text(twins, run):
    import torch

    text = "the old dog barks at night and eats bones\nthe zebras near the barn purr all day and eat fish\n" * 2
    Path("new.txt").write_text(text)
    vocabulary = run.task.vocabulary
    ids = torch.tensor([vocabulary.encode(["<eos>", *text.replace("\n", " <eos> ").split()])])
    twin = twins.LanguageTwin(len(vocabulary), 48, 1)
    twin.load_state_dict(twins.from_zoo(weights_of(run.model)))
    expected = math.exp(torch.nn.functional.cross_entropy(twin(ids[:, :-1])[0][0], ids[0, 1:]).item())
    scored = zoo.load(run, ["eval.batch_size=1", "data.window=7"], quiet=True).evaluate("new.txt")
    assert scored["metrics"]["perplexity"] == pytest.approx(expected, rel=1e-5)


def test_the_demo_learns_what_an_early_word_decides(run):
    greedy = zoo.load(run, ["generate.temperature=0", "generate.length=2"], quiet=True)
    Path("prompt.txt").write_text("the frogs near the road croak at dawn\n")
    owl, frog, unknown = greedy.predict("the old owl hoots at night", "prompt.txt", "the yak")
    assert (owl["text"], frog["text"]) == ("and eats", "and eat")
    assert unknown["unknown"] == ["yak"]
    assert run.predict("the") == run.predict("the")
    assert len({report["text"] for report in run.predict(["the"] * 3)}) == 3
    with pytest.raises(zoo.InputError, match="missing.txt: cannot be read"):
        run.predict("missing.txt")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 1, 2, 4]),
        ({"temperature": 0.5}, [0, 1, 4, 16]),
        ({"top_k": 2}, [0, 0, 2, 4]),
        ({"allow_unknown": True}, [8, 1, 2, 4]),
    ],
)
def test_tokens_are_drawn_as_often_as_the_softmax_says(settings, expected):
    rng, config = np.random.default_rng(0), GenerateConfig(**settings)
    counts = np.bincount([draw(np.log([8, 1, 2, 4]), config, 0, rng) for _ in range(2000)], minlength=4)
    np.testing.assert_allclose(counts / 2000, np.divide(expected, sum(expected)), atol=0.03)
