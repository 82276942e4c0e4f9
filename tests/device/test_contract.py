"""What every shipped config promises on a card, in each precision. A new model joins by having a config."""

import itertools
import math
import sys
from copy import deepcopy
from functools import cache

import numpy as np
import paddle
import pytest

import zoo
from readers.dataset import num_rows
from tests.device import card
from tests.device.registry import missing_on_a_gpu
from tests.device.steps import LOW_SCALE, card_step, card_task, cost_of, on_the_cpu, random_batch, units
from tests.support import weights_of
from zoo.config import load_config, shipped_configs
from zoo.doctor.verify import families
from zoo.engine.evaluate import Predictor
from zoo.engine.microbatch import MicroBatches
from zoo.memory import probe
from zoo.memory.estimator import Estimator, Setup
from zoo.runs import weights
from zoo.runtime import fused

TYPES = {"off": "float32", "fp16": "float16", "bf16": "bfloat16"}
# Each step waits once, for its loss and its norm. Those listed here also wait for proposals, once a micro-batch,
# and a cascade for the boxes of each stage but the last. A GAN has two updates, and CycleGAN's pools are on the host.
WAITS = {"mask_rcnn": 2, "cascade_rcnn": 4, "cyclegan": 3, "stargan": 2, "stgan": 2}
# Kernel calls of a demo's step in fp16, a little above today's. Any other config gets 12 for each parameter.
CALLS = {
    "vgg16": 245,
    "resnet18": 245,
    "se_resnext50": 975,
    "deeplabv3p": 565,
    "deeplabv3p_resnet50": 450,
    "mask_rcnn": 795,
    "ctcn": 505,
    "lstm_ptb": 60,
    "lstm_series": 45,
    "transformer_base": 660,
    "cyclegan": 1500,  # six passes through a generator
    "small/cyclegan": 1500,
    "cyclegan_bench": 1200,
    "stargan": 700,
    "stargan_bench": 700,
    "stgan": 1080,
    "stgan_bench": 860,
    "seq2seq": 1900,  # 24 steps of the decoder
    "small/seq2seq": 1900,
}


def distinct_configs():
    """Some differ only in what their demo replaces."""
    demos = {
        load_config(name, demo=True).model_dump_json(exclude={"optimizer": {"lr"}}): name for name in shipped_configs()
    }
    return sorted({*demos.values(), *families()})


every_family = pytest.mark.parametrize("name", families())
# These only repeat the blocks of a shallower config, and are the slowest by far. Each takes steps in one precision.
DEEP = {"resnet101": "bf16", "se_resnext101": "fp16", "se_resnext152": "off"}
DEEP |= {"small/resnet50_finetune": "fp16", "small/se_resnext50": "bf16"}
# These differ from their bases in a layer or two.
DEEP |= {"cyclegan_bench": "fp16", "stargan_bench": "bf16", "stgan_bench": "fp16"}
OTHERS = [name for name in distinct_configs() if name not in DEEP]


@cache
def loss_on_the_cpu(name):
    """The plug-in device draws the CPU's random numbers, so the weights and dropout's masks are the same."""
    with on_the_cpu():
        task = card_task(name, "cpu.kernels=false")
        return card_step(task, 2)(random_batch(task, 2), 0, 0.0).loss


def fine_tuning_calls(step, num_buckets):
    """Two for each group beyond the usual pair, with and without decay. The average takes three a bucket."""
    optimizer = step.optimizers[step.updates[0].name]
    return 2 * max(0, len(optimizer._groups) - 2) + (3 * num_buckets if step.ema else 0)


def checksum(step):
    slots = {slot: tensor for optimizer in step.optimizers.values() for slot, tensor in optimizer.state().items()}
    return weights.sha256(weights.to_arrays({**weights.named_tensors(step.model), **slots}))


def steps():
    """A small recipe has the layers of a full one, which steps in every precision. So those take them in turn."""
    small = [name for name in OTHERS if name.startswith("small/")]
    full = [name for name in OTHERS if name not in small]
    return [*itertools.product(full, TYPES), *zip(small, itertools.cycle(TYPES)), *DEEP.items()]


@pytest.mark.parametrize(("name", "amp"), steps())
def test_a_step_equals_the_cpus_keeps_its_budget_and_survives_overflow_and_lack_of_memory(name, amp):
    said = []
    task = card_task(name, f"train.amp={amp}", f"eval.amp={amp}")
    batch = random_batch(task, 2)
    step = card_step(task, 2, said.append)
    assert step(batch, 0, 0.0).loss == pytest.approx(loss_on_the_cpu(name), rel=1e-5 if amp == "off" else 0.05)

    cost = cost_of(step, batch)
    parameters = [parameter for parameter in step.model.parameters() if not parameter.stop_gradient]
    one_by_one = len(parameters) if task.config.optimizer.name in ("sgd", "rmsprop") else 0
    assert missing_on_a_gpu(cost.counts.kernels) == []
    assert TYPES[amp] in {dtype for _, dtype in cost.counts.kernels}
    assert cost.counts.waits <= WAITS.get(task.config.architecture_name, 1)
    num_buckets = len(list(fused.buckets(fused.sizes_of(parameters))))
    decay = 5 * num_buckets if task.config.optimizer.name == "adam" and task.config.optimizer.weight_decay else 0
    sparse = 20 * len(step.sparse_tables)  # to sum the gradient by row
    fixed = (14 + 2 * num_buckets) * len(step.updates)
    assert cost.bookkeeping <= fixed + sparse + one_by_one + decay + fine_tuning_calls(step, num_buckets)
    assert cost.counts.calls <= CALLS.get(name, 200 + 12 * len(parameters))

    if amp == "fp16":
        before = checksum(step)
        step.loss_scale.value = 2.0**60
        assert step(batch, 2, 1e-3).skipped == "overflow"
        assert (checksum(step), step.loss_scale.value) == (before, 2.0**59)
        step.loss_scale.value = 128.0

    start = weights_of(step.model)
    parts = [*step.optimizers.values(), *step.rank_state.values()]
    states = [deepcopy(weights.to_arrays(part.state())) for part in parts]
    share = 0.7 if len(step.updates) == 1 else 0.2  # within the first update, so that all run in smaller parts
    with card.changed(calls_to_oom=math.ceil(share * cost.counts.kernels.total())):
        assert step(batch, 3, 1e-3).skipped is None
    assert len(said) == 1 and said[0].startswith("Out of memory: trying again")
    redone = checksum(step)
    weights.assign(weights.named_tensors(step.model), start, "", "")
    for part, state in zip(parts, states, strict=True):
        part.load_state(state)
    step._carried.tensors = {} if not step.carry else step._unchecked.carry
    step(batch, 3, 1e-3)
    assert checksum(step) == redone

    predictor = Predictor(task, step.model, MicroBatches(task, units(task, 1), print))
    with card.counted() as counts:
        ((evaluated, predictions),) = predictor.run([task.synthetic_batch(units(task, 1), training=False)])
    assert len(predictions) == num_rows(evaluated)
    assert missing_on_a_gpu(counts.kernels) == []
    assert TYPES[amp] in {dtype for _, dtype in counts.kernels}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return cache(lambda task, name: zoo.sample(name, tmp_path_factory.mktemp(task)))


def runs():
    """Every model steps in every precision above. What a checkpoint holds of a precision is the same for all models.

    So one family of images, one with recurrent state and one of text resume in each, and the rest take them in turn.
    """
    in_each = ("vgg16", "lstm_ptb", "bert")
    others = [name for name in OTHERS if name not in in_each]
    return [*itertools.product(in_each, TYPES), *zip(others, itertools.cycle(TYPES))]


@pytest.mark.parametrize(("name", "amp"), runs())
def test_a_run_evaluates_and_resumes_to_the_same_weights(name, amp, samples, monkeypatch):
    monkeypatch.setattr(Predictor, "_own_steps", lambda self, count: range(1))  # whole evaluations would take longest
    task = card_task(name)
    quick = ["data.workers=0", "log.visualdl=false", "model.pretrained=null", f"train.batch_size={units(task, 2)}"]
    settings = [*quick, f"device={card.DEVICE}", f"train.amp={amp}", f"eval.amp={amp}", LOW_SCALE, "train.epochs=1"]
    data = samples(task.config.task, next(one for one in families() if load_config(one).task == task.config.task))

    def train(out, steps):
        demo = load_config(name, [*settings, "train.max_steps=2", f"train.stop_step={steps}"], demo=True)
        return zoo.train(name, data, demo.model_dump(mode="json"), out=out, resume=True, quiet=True)

    with card.counted() as counts:
        whole = train("whole", 2)
    halfway = train("parts", 1).summary["weights_sha256"]
    assert halfway != train("parts", 2).summary["weights_sha256"] == whole.summary["weights_sha256"]
    assert (whole.summary["status"], whole.summary["precision"]) == ("finished", amp.replace("off", "fp32"))
    is_gan = len(task.architecture.updates()) > 1  # whose losses compete, so that it has no validation loss
    assert np.isfinite([whole.metrics[whole.task.score], *([] if is_gan else [whole.metrics["loss"]])]).all()
    assert missing_on_a_gpu(counts.kernels) == []


@every_family
@pytest.mark.parametrize(
    "settings",
    [
        "train.amp=off",
        "train.amp=fp16 eval.amp=fp16",
        "train.amp=bf16 train.recompute=true",
        "train.amp=bf16 eval.amp=bf16 train.amp_level=O2",
    ],
)
def test_the_estimate_matches_the_allocator(name, settings):
    task = card_task(name, *settings.split())
    size = units(task, 8)
    step = card_step(task, 8)
    setup = Setup(task.config.optimizer, True, step.precision, task.config.train.recompute)
    del step
    estimator = Estimator(task)
    measured = probe.measure(task, size, size, setup.precision)
    assert -0.02 <= estimator.training(size, setup).tensor_bytes / measured.training_bytes - 1 <= 0.05
    # A detector's estimate is for the most detections there can be.
    assert -0.03 <= estimator.evaluation(size, setup).tensor_bytes / measured.evaluation_bytes - 1 <= 0.3


@pytest.mark.parametrize("amp", ["off", "bf16"])
def test_the_estimate_holds_where_linear_layers_are_one_kernel(amp, monkeypatch):
    """As in the GPU build of Paddle 3.3.1."""
    monkeypatch.setattr(paddle, "is_compiled_with_cuda", lambda: sys._getframe(1).f_code.co_name == "linear")
    task = card_task("transformer_base", f"train.amp={amp}", "model.attention_bias=true")
    size = units(task, 16)
    precision = card_step(task, 1).precision
    estimator = Estimator(task)
    predicted = estimator.training(size, Setup(task.config.optimizer, True, precision)).tensor_bytes
    with card.counted() as counts:
        measured = probe.measure_training(task, size, size, precision)
    assert ("linear_v2_grad", TYPES[amp]) in counts.kernels
    assert "linear_v2" not in {
        op.name for op in estimator.graphs(size, True, Setup(task.config.optimizer, True))[0].operators
    }
    assert -0.02 <= predicted / measured - 1 <= 0.05
