"""The very steps that are timed, on both sides: from the same weights they must take the same course."""

import math
from dataclasses import replace
from unittest import mock

import numpy as np
import paddle
import pytest

from tests.benchmark.fakes import DETECTOR
from tests.support import make_task, weights_of
from zoo.architecture import Inputs
from zoo.benchmarking import steps, variants
from zoo.benchmarking.case import BenchmarkCase
from zoo.benchmarking.runner import Workload
from zoo.benchmarking.survey import count_flops
from zoo.engine.precision import Precision
from zoo.errors import ConfigError
from zoo.memory.trace import trace
from zoo.pretrained.loading import from_torch
from zoo.runs.weights import assign, named_tensors

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from benchmarks import mask_rcnn_parity  # noqa: E402
from benchmarks.twins import bert, folding, lstm, mask_rcnn, runners, seq2seq, transformer  # noqa: E402

DECAY = "optimizer.weight_decay=0.3"
ENCODER = (
    "model.layers=2 model.width=16 model.heads=2 model.ffn_width=24 model.vocabulary_size=30 model.attention_dropout=0 "
    "data.max_length=9 train.batch_size=3"
)
TINY = {
    "vgg16": "model.depth=11 model.width=0.0625 model.hidden=16 model.pool_size=1 model.num_classes=5 "
    "data.image_size=32 data.augment.mixup=0.2 loss.label_smoothing=0.1 train.batch_size=3 train.micro_batch_size=2",
    "deeplabv3p": "model.backbone=resnet18 model.head_channels=16 model.num_classes=3 data.image_size=33 "
    "loss.class_weights=[1,2,0.5] eval.window=33 train.batch_size=2",
    "ctcn": "model.width=0.0625 model.depth=[1,1,1,1] model.num_classes=3 data.feature_width=5 data.length=64 "
    "train.batch_size=2",
    "bmn": "model.width=0.0625 model.bins=3 data.feature_width=8 data.length=12 train.batch_size=2",
    "lstm_ptb": "model.hidden=12 model.init_scale=0.8 data.max_vocabulary=30 data.window=5 train.batch_size=4 "
    "train.micro_batch_size=3 optimizer.clip_norm=0.5",
    "bert": ENCODER,
    "xlnet": f"{ENCODER} model.num_classes=1",
    "bert_pretrain": "model.layers=2 model.width=16 model.heads=2 model.ffn_width=24 model.vocabulary_size=30 "
    "model.attention_dropout=0 data.max_length=14 train.batch_size=3 train.micro_batch_size=2",
    "lstm_series": "model.hidden=8 data.window=6 data.horizon=3 train.batch_size=4",
    "transformer_base": "model.width=16 model.ffn_width=24 model.heads=2 model.encoder_layers=1 model.decoder_layers=1 "
    "model.attention_dropout=0 model.ffn_dropout=0 data.vocabulary_size=30 data.max_length=6 train.batch_size=24",
    "seq2seq": "model.hidden=32 model.init_scale=0.3 data.source_vocabulary_size=40 data.vocabulary_size=30 "
    "data.max_length=6 train.batch_size=24",
}
SEVEN = {name: TINY[name] for name in ("vgg16", "deeplabv3p", "ctcn", "lstm_ptb", "transformer_base")} | {
    "se_resnext50": "data.image_size=32 train.batch_size=2",
    "mask_rcnn": f"{DETECTOR} rpn.test_proposals=20 detect.min_score=0 detect.max_detections=5",
}
RETINANET = (
    "model.backbone=resnet18 model.num_classes=3 model.fpn_channels=8 model.head_convs=2 data.image_size=64 "
    "data.max_size=96 model.anchor_sizes=[8,16,32,64,96] train.batch_size=2 detect.min_score=0 detect.max_detections=5"
)
ENCODERS = ("bert", "xlnet", "bert_pretrain")
SETTINGS = TINY | SEVEN | {"retinanet": RETINANET, "cascade_mask_rcnn": SEVEN["mask_rcnn"]}


def each_of_seven(slow):
    return [pytest.param(name, marks=pytest.mark.slow) if name in slow else name for name in SEVEN]


def workload_of(config, *overrides, mode="train"):
    task = make_task(config, *overrides)
    return Workload(BenchmarkCase(config=config, mode=mode), task.config, task)


def share_weights(config, ours, theirs):
    arrays, task = weights_of(ours.model), ours.task
    if config.startswith("lstm"):
        theirs.model.load_state_dict(lstm.from_zoo(arrays))
    elif config == "transformer_base":
        theirs.model.load_state_dict(transformer.from_paddle(arrays))
    elif config in ENCODERS:
        theirs.model.load_state_dict(bert.from_zoo(arrays, theirs.model))
    elif config == "seq2seq":
        theirs.model.load_state_dict(seq2seq.from_paddle(arrays))
    elif config == "ctcn":
        trainable = [p.numpy() for p in ours.model.parameters() if not p.stop_gradient]
        theirs.model.load_state_dict(theirs.model.from_zoo(trainable), strict=False)
    else:
        tensors = {name: tensor for name, tensor in theirs.model.state_dict().items() if "num_batches" not in name}
        rename = task.plan_weights(ours.model, tensors).rename if config in ("vgg16", "bmn", "retinanet") else {}
        arrays = {rename.get(name, name): tensor.numpy() for name, tensor in tensors.items()}
        arrays = mask_rcnn.in_our_terms(tensors) if config.endswith("mask_rcnn") else arrays
        arrays = from_torch(arrays, ours.model)
        arrays = task.plan_weights(ours.model, ()).convert(arrays) if config == "bmn" else arrays
        assign(named_tensors(ours.model), arrays, "the twin", "")


@pytest.mark.parametrize("config", TINY)
def test_both_sides_take_the_same_steps(config, monkeypatch):
    workload = workload_of(config, *TINY[config].split(), DECAY, *(() if config == "bmn" else ("model.dropout=0",)))
    for owner, name in ((steps, "LEARNING_RATE"), (runners.TorchTraining, "lr")):
        monkeypatch.setattr(owner, name, 0.3 if config == "lstm_ptb" else 0.01)
    ours, theirs = steps.Training(workload), runners.TorchTraining(workload)
    share_weights(config, ours, theirs)
    for variant in variants.select((), theirs.variants):  # the last is channels-last
        theirs.use(variant)
    found, expected = ([side.run(1) for _ in range(4)] for side in (ours, theirs))
    assert [one.count for one in found] == [one.count for one in expected]
    assert [one.loss for one in found] == pytest.approx([one.loss for one in expected], rel=3e-4)
    # The third step sees the first one's batch again, so this is what the updates did.
    assert found[2].loss - found[0].loss == pytest.approx(expected[2].loss - expected[0].loss, rel=2e-2)
    assert found[2].loss != found[0].loss
    assert ours.facts["parameters"] == pytest.approx(theirs.facts["parameters"], rel=0.01)


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_both_matchers_take_the_same_sparse_steps(optimizer, monkeypatch):
    from benchmarks.twins.bert import from_zoo

    sizes = (
        "model.width=8 model.hashes=2 model.term_rows=30 model.ngram_rows=50 model.table_range=0.3 data.max_length=2"
    )
    workload = workload_of("pyramid_dnn", *sizes.split(), f"optimizer.name={optimizer}", "optimizer.groups=[]")
    for owner, name in ((steps, "LEARNING_RATE"), (runners.TorchTraining, "lr")):
        monkeypatch.setattr(owner, name, 0.05)
    ours, theirs = steps.Training(workload), runners.TorchTraining(workload)
    theirs.model.load_state_dict(from_zoo(weights_of(ours.model), theirs.model))
    found, expected = ([side.run(1).loss for _ in range(4)] for side in (ours, theirs))
    assert found == pytest.approx(expected, rel=1e-3)
    assert found[2] < 0.99 * found[0]


@pytest.mark.parametrize("config", ["mask_rcnn", "cascade_mask_rcnn"])
def test_both_detectors_fill_their_heads_and_find_the_same_loss(config):
    workload = workload_of(config, *DETECTOR.split(), "loss.smooth_l1_beta=0.1111")
    with mock.patch.object(mask_rcnn_parity.sampling, "choose", mask_rcnn_parity._spaced):
        ours, theirs, rows = steps.Training(workload), runners.TorchTraining(workload), []
        share_weights(config, ours, theirs)
        heads = theirs.model.roi_heads
        heads.fg_bg_sampler = mask_rcnn_parity._fixed_sampler(48, 0.25)
        for head in ours.task.architecture.heads(ours.model):
            head.register_forward_pre_hook(lambda _, inputs: rows.append(inputs[0].shape[0]))
        for head in (*(heads.box_head if "cascade" in config else [heads.box_head]), heads.mask_head):
            head.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
        with theirs.resources:
            assert ours.run(1).loss == pytest.approx(theirs.run(1).loss, rel=2e-2)
    assert sorted(rows) == [12, 12, *[48] * (6 if "cascade" in config else 2)]


def test_both_retinanets_take_the_same_steps(monkeypatch):
    workload = workload_of("retinanet", *RETINANET.split(), "model.head_norm=group", "optimizer.groups=[]")
    for owner, name in ((steps, "LEARNING_RATE"), (runners.TorchTraining, "lr")):
        monkeypatch.setattr(owner, name, 0.001)
    ours, theirs = steps.Training(workload), runners.TorchTraining(workload)
    share_weights("retinanet", ours, theirs)
    found, expected = ([side.run(1).loss for _ in range(3)] for side in (ours, theirs))
    assert found == pytest.approx(expected, rel=1e-3)
    assert found[2] - found[0] == pytest.approx(expected[2] - expected[0], rel=2e-2)


@pytest.mark.parametrize("config", ["vgg16", "deeplabv3p", "ctcn", "bmn", "lstm_ptb", "lstm_series", *ENCODERS])
def test_both_sides_infer_the_same(config):
    workload = workload_of(config, *TINY[config].split(), mode="infer")
    ours, theirs = steps.Inference(workload), runners.TorchInference(workload)
    share_weights(config, ours, theirs)
    assert ours.run(1).count == theirs.run(1).count
    for found, expected in zip(ours._outputs, theirs._outputs, strict=True):
        np.testing.assert_allclose(found, expected.numpy(), atol=1e-4)


@pytest.mark.parametrize("config", ["mask_rcnn", "cascade_mask_rcnn", "retinanet"])
def test_both_detectors_find_the_same_objects(config):
    workload = workload_of(config, *SETTINGS[config].split(), mode="infer")
    ours, theirs = steps.Inference(workload), runners.TorchInference(workload)
    for name, weight in theirs.model.named_parameters():  # so that no scores tie
        if name.endswith(("cls_score.weight", "mask_fcn_logits.weight")):
            torch.nn.init.normal_(weight)
        elif name.startswith("head."):
            torch.nn.init.normal_(weight, std=0.1)
    share_weights(config, ours, theirs)
    ours.run(1)
    with theirs.resources:
        for layout in runners.LAYOUTS:
            theirs.use(layout)
            theirs.run(1)
            for found, expected in zip(ours._outputs, theirs._outputs, strict=True):
                np.testing.assert_allclose(found[0], expected.numpy(), atol=2e-3)
            theirs.run(1)  # the other batch


@pytest.mark.parametrize("norm", ["pre", "post"])
def test_the_twin_gives_our_translations(norm):
    settings = [f"model.norm={norm}", "model.decoder_layers=2", "model.share_embeddings=false", "decode.extra_length=4"]
    workload = workload_of(
        "transformer_base", *TINY["transformer_base"].split(), *settings, "eval.batch_size=60", mode="infer"
    )
    ours, theirs = steps.Inference(workload), runners.TorchInference(workload)
    share_weights("transformer_base", ours, theirs)
    batch = workload.batches()[0]
    batch["source"][1, 2:] = batch["source"][2, 4:] = transformer.PAD  # so these leave the search first
    with paddle.no_grad(), torch.inference_mode():
        found = ours.task.architecture.predict(ours.model, Inputs(batch, paddle.to_tensor))
        expected = theirs.twin.translate(theirs.model, batch)
    assert [one.text for one in found] == [ours.task.architecture.tokenizer.decode(one.ids) for one in expected]
    assert [one.score for one in found] == pytest.approx([one.score for one in expected], abs=1e-4)
    assert max(len(one.ids) for one in expected) > 3


@pytest.mark.parametrize("config", ["deeplabv3p", "mask_rcnn"])
def test_folding_removes_the_norms_and_keeps_the_outputs(config):
    xception = ["model.backbone=xception65", "model.xception_middle_blocks=1", "model.norm=batch"]
    theirs = runners.TorchInference(
        workload_of(config, *SEVEN[config].split(), *(xception if config == "deeplabv3p" else ()), mode="infer")
    )
    for name, tensor in theirs.model.named_buffers():
        if "running" in name:
            tensor.uniform_(0.1, 0.3) if "mean" in name else tensor.uniform_(0.5, 1)
    x = torch.rand(1, 3, 32, 32)
    outputs = []
    for variant in ("contiguous", "channels_last+folded", "channels_last"):
        theirs.use(variant)
        assert folding.has_norms(theirs.model) == ("folded" not in variant)
        outputs.append(theirs.model(x) if config == "deeplabv3p" else theirs.model.backbone(x)["0"])
    theirs.resources.close()
    for output in outputs[1:]:
        torch.testing.assert_close(output, outputs[0], atol=1e-4 * outputs[0].abs().max().item(), rtol=0)


def backward_flops(gradient, x, weight, *arguments, out_shape):
    """PyTorch's own formula counts a grouped kernel's gradient as if it had no groups."""
    is_transposed, wanted = arguments[4], arguments[-1]
    return 2 * sum(wanted[:2]) * math.prod(x if is_transposed else gradient) * math.prod(weight[1:])


@pytest.mark.filterwarnings("ignore:TF32 acceleration")
@pytest.mark.parametrize("mode", ["train", "infer"])
@pytest.mark.parametrize(
    "config", [*each_of_seven(slow=("se_resnext50",)), "retinanet", "cascade_mask_rcnn", *ENCODERS]
)
def test_both_sides_do_the_same_arithmetic(config, mode):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    if (config, mode) == ("transformer_base", "infer"):
        pytest.skip("a search has no trace")
    workload = workload_of(config, *SETTINGS[config].split(), mode=mode)
    theirs = (runners.TorchTraining if workload.is_training else runners.TorchInference)(workload)
    counter = FlopCounterMode(display=False, custom_mapping={torch.ops.aten.convolution_backward: backward_flops})
    # The counter does not see into fused attention, or into oneDNN's LSTM.
    with theirs.resources, counter, sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False):
        theirs.run(1)
    ours = count_flops(trace(workload.task, workload.batch_size, workload.is_training, Precision()))
    # PyTorch spares the gradient of an LSTM's first state.
    spared = 2 * 2 * 4 * 12 * 12 * 4 if (config, mode) == ("lstm_ptb", "train") else 0
    assert ours - spared == counter.get_total_flops()


@pytest.mark.parametrize("mode", ["train", "infer"])
@pytest.mark.parametrize("config", each_of_seven(slow=("se_resnext50", "deeplabv3p", "mask_rcnn")))
def test_on_a_cpu_the_twin_runs_under_autocast_when_we_run_in_bf16(config, mode):
    workload = replace(workload_of(config, *SEVEN[config].split(), mode=mode), precision="bf16")
    theirs = (runners.TorchTraining if workload.is_training else runners.TorchInference)(workload)
    types = set()
    for layer in theirs.model.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.register_forward_hook(lambda _, inputs, output: types.add(output.dtype))
    with theirs.resources:
        assert math.isfinite(theirs.run(1).loss or 0)
    assert types == {torch.bfloat16}


@pytest.mark.slow
@pytest.mark.parametrize(("config", "mode"), [("lstm_ptb", "train"), ("vgg16", "infer")])
def test_a_compiled_twin_gives_what_the_eager_one_does(config, mode):
    workload = workload_of(config, *TINY[config].split(), "model.dropout=0", mode=mode)
    kind = runners.TorchTraining if workload.is_training else runners.TorchInference
    eager, compiled = kind(workload), kind(workload)
    with compiled.resources:
        assert compiled.attempt(compiled.variants[-1]) is None
        compiled.settle()
        eager.run(4)
        assert (compiled.run(1).loss or 0) == pytest.approx(eager.run(1).loss or 0, rel=1e-4)
    assert "torch.compile" in compiled.facts["settings"]
    if mode == "infer":
        torch.testing.assert_close(compiled._outputs, eager._outputs)


def test_flops_of_the_language_model_are_six_for_each_weight_and_token():
    task = make_task("lstm_ptb", *TINY["lstm_ptb"].split())
    assert count_flops(trace(task, 4, True, Precision())) == 6 * (2 * 8 * 12 * 12 + 12 * 30) * 4 * 5


@pytest.mark.parametrize(
    ("config", "override", "cause"),
    [
        ("vgg16", "model.name=tests.engine.toy:Linear", "model.name"),
        ("lstm_series", "model.name=tests.series.own:Linear", "model.name"),
        ("lstm_series", "optimizer.name=rmsprop", "rmsprop"),
        ("lstm_series", "train.recompute=true", "recompute"),
        ("mask_rcnn", "model.norm=group", "norm=frozen"),
        ("deeplabv3p", "model.xception_width=0.5", "xception_width"),
        ("transformer_base", "model.ffn_bias=false", "ffn_bias"),
        ("ctcn", "model.width=0.1", "model.width"),
    ],
)
def test_what_a_twin_cannot_mirror_is_refused(config, override, cause):
    with pytest.raises(ConfigError, match=f"no PyTorch reference implementation for .*{cause}.*--versus stock"):
        runners.TorchTraining(workload_of(config, override))
