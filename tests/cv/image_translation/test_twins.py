"""The three GANs against PyTorch: every term, every gradient, whole steps, and the authors' files of weights."""

from unittest import mock

import numpy as np
import paddle
import pytest
from safetensors.numpy import save_file

from tests.cv.image_translation.tiny import (
    MODELS,
    THREE_DOMAINS,
    paired,
    random_batch,
    randomise,
    settings_of,
    share_weights,
    tiny_task,
)
from tests.settings.probes import num_parameters
from tests.support import make_step, make_task, weights_of
from zoo.benchmarking import steps
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.runner import Workload
from zoo.families import TWINS
from zoo.pretrained.loading import load_pretrained
from zoo.runtime.imports import import_object

torch = pytest.importorskip("torch")

from benchmarks.twins import runners  # noqa: E402


def twin_of(task):
    name = TWINS[task.config.task, task.config.architecture_name]
    return import_object(f"benchmarks.twins.{name}", "twin")(task, torch.device("cpu"))


@pytest.mark.parametrize(
    ("config", "counts"),
    [
        ("cyclegan", [11_378_179] * 2 + [2_764_737] * 2),
        ("stargan", [8_430_528, 44_762_048]),
        ("stgan", [74_998_771, 44_718_990]),
    ],
)
def test_the_published_networks_have_their_sizes(config, counts):
    with paddle.LazyGuard():
        assert list(map(num_parameters, make_task(config).build_model().children())) == counts


EDITOR_WEIGHTS = "loss.penalty=3 loss.real_attributes=2 loss.fake_attributes=5 loss.reconstruction=7 loss.identity=4"
CASES = [
    ("cyclegan", "loss.cycle=3 loss.identity=2", None),
    ("cyclegan", "cpu.kernels=false loss.identity=0 model.num_blocks=0", None),
    ("cyclegan_bench", "model.discriminator_layers=1", None),
    ("stargan", EDITOR_WEIGHTS, None),
    ("stargan", "cpu.kernels=false", THREE_DOMAINS),
    ("stargan_bench", "model.num_blocks=2 model.discriminator_layers=2", None),
    ("stgan", EDITOR_WEIGHTS, None),
    ("stgan", "cpu.kernels=false model.num_layers=2", None),
    ("stgan_bench", "model.discriminator_layers=3 train.batch_size=1", None),
]


@pytest.mark.parametrize(("config", "settings", "description"), CASES)
def test_every_term_and_every_gradient_is_the_twins(config, settings, description):
    """With SGD at a rate of 1, a weight's change is its gradient. Each update has its turn, while the other rests."""
    overrides = [*settings.split(), "optimizer.name=sgd", *([] if "cycle" in config else ["model.critic_steps=1"])]
    task = tiny_task(config, *overrides, description=description)
    batch = random_batch(task)
    twin = twin_of(task)
    model = twin.build().double()
    twin.images = lambda pixels: torch.from_numpy(pixels).permute(0, 3, 1, 2).double() / 127.5 - 1
    twin.tensor = lambda array: torch.from_numpy(array).double()
    for layer in ("discriminator", "generator"):
        step = make_step(task.with_config())
        randomise(step.model)
        share_weights(step.model, model)
        before = weights_of(step.model)
        result = step(batch, 0, {name: float(name == layer) for name in step.optimizers})
        with mock.patch.object(torch.Tensor, "float", lambda self: self):  # it casts for the sake of autocast
            terms = twin_terms(twin, model, batch, layer)
        assert {name: result.losses[name] for name in terms} == pytest.approx(
            {name: term.item() for name, term in terms.items()}, rel=1e-4, abs=1e-6
        )
        model.zero_grad()
        sum(terms.values()).backward()
        theirs = {name: x.grad for name, x in paired(step.model, model).items() if name.startswith(layer)}
        theirs = {name: gradient.numpy() for name, gradient in theirs.items() if gradient is not None}
        assert theirs.keys() == {
            name for name, x in step.model.named_parameters() if name.startswith(layer) and not x.stop_gradient
        }
        after = weights_of(step.model)
        largest = max(np.abs(gradient).max() for gradient in theirs.values())
        for name, expected in theirs.items():
            found = (before[name] - after[name]).reshape(expected.shape)
            np.testing.assert_allclose(
                found, expected, atol=2e-3 * np.abs(expected).max() + 1e-5 * largest, err_msg=name
            )
    assert result.losses.keys() == task.loss_weights(batch).keys()


def twin_terms(twin, model, batch, layer):
    if "image_a" not in batch:
        return getattr(twin, f"{layer}_terms")(model, batch)
    carry = {}
    terms = twin.generator_terms(model, batch, carry)
    weights = twin.task.loss_weights(batch)
    return terms if layer == "generator" else {layer: twin.discriminator_loss(model, batch, weights, carry)}


@pytest.mark.parametrize("config", MODELS)
def test_both_sides_take_the_same_steps_and_infer_the_same(config, monkeypatch):
    """In micro-batches, and for long enough that CycleGAN's pools give back earlier images."""
    task = make_task(config, *settings_of(config), "train.micro_batch_size=2", "optimizer.epsilon=1e-3")
    for owner, name in ((steps, "LEARNING_RATE"), (runners.TorchTraining, "lr")):
        monkeypatch.setattr(owner, name, 0.002)
    workload = Workload(BenchmarkCase(config=config), task.config, task)
    ours, theirs = steps.Training(workload), runners.TorchTraining(workload)
    randomise(ours.model)
    share_weights(ours.model, theirs.model)
    theirs.use("channels_last")
    found, expected = ([side.run(1).loss for _ in range(6)] for side in (ours, theirs))
    assert found == pytest.approx(expected, rel=1e-3)
    assert found[5] - found[1] == pytest.approx(expected[5] - expected[1], rel=2e-2)  # the same batch
    assert ours.granule == theirs.granule == getattr(task.config.model, "critic_steps", 1)
    assert ours.facts["parameters"] == theirs.facts["parameters"]

    workload = Workload(BenchmarkCase(config=config, mode="infer"), task.config, task)
    ours, theirs = steps.Inference(workload), runners.TorchInference(workload)
    randomise(ours.model)
    share_weights(ours.model, theirs.model)
    assert ours.run(1).count == theirs.run(1).count
    for found, expected in zip(ours._outputs, theirs._outputs, strict=True):
        np.testing.assert_allclose(found, expected.numpy(), atol=0.02)


@pytest.mark.parametrize("config", ["cyclegan", "cyclegan_bench", "stargan"])
def test_a_generator_that_the_authors_code_saved_starts_ours(config):
    task = tiny_task(config, "model.num_blocks=9")  # so that layer 10 must not come before layer 2
    theirs = twin_of(task).build().eval()
    generator = theirs.generator if config == "stargan" else theirs.generators[0]
    arrays = {name: tensor.numpy() for name, tensor in generator.state_dict().items()}
    if config == "stargan":
        arrays |= {f"main.1.running_{name}": np.full(4, 9, np.float32) for name in ("mean", "var")}
    save_file(arrays, "generator.safetensors")
    model = task.build_model()
    model.eval()
    said = []
    load_pretrained(task, model, "generator.safetensors", said.append)
    given = [np.random.default_rng(0).uniform(-1, 1, (2, 3, 16, 24)).astype(np.float32)]
    given += [np.eye(2, 3, dtype=np.float32)] if config == "stargan" else []
    expected = generator(*map(torch.from_numpy, given)).detach().numpy()
    np.testing.assert_allclose(model(*map(paddle.to_tensor, given)).numpy(), expected, atol=1e-4)
    assert "discriminator" in said[-1] and "Randomly initialised" in said[-1]
