"""What every shipped config promises. A new family is covered as soon as its configs exist."""

import json
import subprocess
import sys

import numpy as np
import pytest

import zoo
from readers.dataset import num_rows
from readers.loader import Loader
from tests.support import make_step, make_task, relative_error, weights_of
from zoo.config import load_config, override, plain_yaml, shipped_configs
from zoo.engine.evaluate import Predictor
from zoo.engine.microbatch import MicroBatches
from zoo.families import TASKS, task_type
from zoo.memory.estimator import Estimator, Setup

CONFIGS = shipped_configs()
# The others only change numbers of these, so real steps on them would show nothing more.
ROOTS = [name for name, path in CONFIGS.items() if "base" not in plain_yaml.parse(path.read_text(), name).value]


def slow_unless(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


# The quick tests take real steps on a model of images, one with recurrent state and one of text. The rest are slow.
STEPPED = ("vgg16", "lstm_ptb", "bert")
QUICK = ["device=cpu", "data.workers=0", "log.visualdl=false", "model.pretrained=null"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folders = {}

    def of(name):
        task = load_config(name).task
        if task not in folders:
            folders[task] = zoo.sample(name, tmp_path_factory.mktemp(task))
        return folders[task]

    return of


def demo_task(name, samples, *overrides):
    config = load_config(name, [*QUICK, *overrides], demo=True)
    data = task_type(config.task).read(config, samples(name), None)
    return task_type(config.task)(config, data.description), data


def small_batch(name):
    """Four samples, in the task's unit."""
    task = make_task(name, demo=True)
    return f"train.batch_size={4 * task.count(task.synthetic_batch(1, training=True))}"


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("demo", [False, True])
def test_the_stored_config_reads_back_the_same(name, demo, tmp_path):
    config = load_config(name, demo=demo)
    (tmp_path / "stored.yaml").write_text(plain_yaml.dump(config.model_dump(mode="json")))
    assert load_config(tmp_path / "stored.yaml", demo=True) == config


@pytest.mark.parametrize("name", slow_unless(CONFIGS, ROOTS))
def test_the_full_recipe_traces_without_allocating(name):
    task = make_task(name)
    estimator = Estimator(task)
    footprint = estimator.training(task.config.train.batch_size, Setup(task.config.optimizer))
    assert estimator.untraceable is None
    assert footprint.largest["activations"] > 0
    graphs = estimator.graphs(task.config.train.batch_size, True, Setup(task.config.optimizer))

    def dense_bytes(graph):
        learned = set(graph.trainable if task.config.train.freeze or len(graphs) > 1 else graph.weights)
        return sum(weight.num_bytes for weight in learned - {table.weight for table in graph.tables})

    assert 0.5 * min(map(dense_bytes, graphs)) < footprint.largest["gradients"] <= footprint.parts["weights"]


def test_configs_and_checks_need_no_paddle():
    script = (
        "import sys, zoo, zoo.cli; from zoo.config import load_config, shipped_configs\n"
        "names = {load_config(name).task: name for name in shipped_configs()}\n"
        "[zoo.check(name, quiet=True) for name in names.values()]\n"
        "print(len(names), 'paddle' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [str(len(TASKS)), "False"]


# Each of these has a quicker relative here, and resumes on the plug-in device.
RESUMED = [name for name in ROOTS if name not in ("small/deeplabv3p", "deeplabv3p_resnet50")]


@pytest.mark.parametrize("name", slow_unless(RESUMED, STEPPED))
def test_a_stopped_demo_resumes_to_the_same_weights(name, samples, monkeypatch):
    monkeypatch.setattr(Predictor, "_own_steps", lambda self, count: range(1))  # whole evaluations would take longest

    def train(out, steps, resume=False):
        overrides = [*QUICK, small_batch(name), "train.epochs=1", f"train.max_steps={steps}"]
        demo = load_config(name, overrides, demo=True).model_dump(mode="json")
        return zoo.train(name, samples(name), demo, out=out, resume=resume, quiet=True)

    whole = train("whole", 3)
    train("parts", 1)
    assert train("parts", 3, resume=True).summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert whole.summary["status"] == "finished"
    assert json.loads((whole.path / "batch.json").read_bytes())["samples"]
    assert whole.task.score in whole.metrics


@pytest.mark.parametrize("name", slow_unless(ROOTS, STEPPED))
def test_recompute_changes_neither_weights_nor_statistics(name, samples):
    task, data = demo_task(name, samples, small_batch(name))
    dataset = data.splits["train"].dataset
    with Loader({"train": dataset}, task.config.data) as loader:
        batch = next(loader.batches("train", task.order(dataset, training=True)))
    changes = []
    for recompute in (False, True):
        settings = {"train.recompute": recompute, "optimizer.name": "sgd"}  # Adam would magnify rounding errors
        step = make_step(type(task)(override(task.config, settings), task.description))
        before = weights_of(step.model)
        assert step(batch, 0, 1.0).skipped is None
        changes.append({key: array - before[key] for key, array in weights_of(step.model).items()})
    assert task.recompute_blocks(step.model)
    for key, expected in changes[0].items():
        np.testing.assert_allclose(changes[1][key], expected, atol=1e-4 * np.abs(expected).max() + 1e-6, err_msg=key)


@pytest.mark.parametrize("name", slow_unless(ROOTS, STEPPED))
def test_micro_batches_and_emulated_half_precision_give_about_the_same_loss(name, samples):
    task, data = demo_task(name, samples, small_batch(name))
    dataset = data.splits["train"].dataset
    with Loader({"train": dataset}, task.config.data) as loader:
        batch = next(loader.batches("train", task.order(dataset, training=True)))
    half = type(task)(override(task.config, ["train.amp=bf16", "train.amp_emulate=true"]), task.description)
    size = task.count(batch) // 2
    plain, rounded = make_step(task, size)(batch, 0, 1e-3), make_step(half, size)(batch, 0, 1e-3)
    assert (plain.skipped, rounded.skipped) == (None, None)
    assert plain.losses.keys() == task.loss_weights(batch).keys()
    assert 0 < relative_error(rounded.loss, plain.loss) < 0.2


@pytest.mark.parametrize("name", slow_unless(ROOTS, STEPPED))
def test_metrics_merge_and_predictions_are_plain_json(name, samples):
    task, data = demo_task(name, samples, small_batch(name))
    dataset = data.splits["val"].dataset
    predictor = Predictor(task, task.build_model(), MicroBatches(task, 2, print))
    whole, parts = task.metric(), [task.metric(), task.metric()]
    with Loader({"val": dataset}, task.config.data) as loader:
        results = predictor.run(loader.batches("val", task.order(dataset, training=False), 0, 2))
        for part, (batch, predictions) in zip(parts, results, strict=True):
            assert len(predictions) == num_rows(batch)
            whole.update(predictions, batch)
            part.update(predictions, batch)
    parts[0].merge(parts[1])
    assert parts[0].scores() == pytest.approx(whole.scores())
    report = task.report(predictions[0])
    assert json.loads(json.dumps(report, allow_nan=False)) == report


@pytest.mark.parametrize("name", ROOTS)
@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.slow
def test_the_estimate_matches_the_allocator(name, recompute, tmp_path):
    demo = load_config(name, [*QUICK, small_batch(name), f"train.recompute={recompute}"], demo=True)
    (tmp_path / "demo.yaml").write_text(plain_yaml.dump(demo.model_dump(mode="json")))
    report = zoo.estimate(tmp_path / "demo.yaml", verify=True)
    assert -0.02 <= report["peak_bytes"] / report["measured_peak_bytes"] - 1 <= 0.05
