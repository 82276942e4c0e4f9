"""The network against the published counts, timm and the PyTorch twin, and its norms."""

import numpy as np
import paddle
import pytest
import timm
from paddle import nn
from safetensors.torch import save_file

from benchmarks.deeplab_parity import compare_deeplab
from readers.dataset import take_rows
from tests.support import make_step, make_task, relative_error, weights_of
from zoo.cv.backbones import resnet
from zoo.errors import ConfigError
from zoo.pretrained.loading import load_pretrained
from zoo.runs.weights import count_parameters

TINY = ["model.num_classes=3", "model.dropout=0", "model.xception_middle_blocks=0", "data.image_size=[33,24]"]


def tiny_task(*overrides):
    return make_task("deeplabv3p", *TINY, "optimizer.name=sgd", *overrides, demo=True)


def random_batch():
    """Its images have very different numbers of valid pixels, and the last has none."""
    rng = np.random.default_rng(0)
    masks = rng.integers(3, size=(3, 33, 24), dtype=np.int16)
    masks[1, 3:] = masks[2] = -1
    return {"image": rng.integers(256, size=(3, 33, 24, 3), dtype=np.uint8), "mask": masks}


@pytest.mark.parametrize(
    ("config", "overrides", "backbone", "total"),
    [
        ("deeplabv3p", [], 37_867_312, 41_054_899),
        ("deeplabv3p", ["model.norm=batch", "model.output_stride=8", "model.num_classes=20"], 37_867_312, 41_055_156),
        ("deeplabv3p", ["model.backbone=resnet50"], 23_508_032, 26_695_619),
        ("deeplabv3p", ["model.backbone=resnet101"], 42_500_160, 45_687_747),
        ("deeplabv3p_resnet50", [], 23_527_264, 26_723_395),
        ("deeplabv3p_resnet101", [], 42_519_392, 45_715_523),
    ],
)
def test_parameter_counts(config, overrides, backbone, total):
    with paddle.LazyGuard():
        model = make_task(config, *overrides).build_model()
    assert (count_parameters(model.backbone), count_parameters(model)) == (backbone, total)


@pytest.mark.parametrize(
    "settings",
    [
        {"xception_middle_blocks": 1, "output_stride": 8},
        {"xception_middle_blocks": 0, "norm": "group"},
        {"backbone": "resnet18", "norm": "frozen"},
        {"backbone": "resnet18_vd", "multi_grid": (1, 2, 4), "head": "paddleseg", "align_corners": False},
    ],
)
def test_deeplab_matches_its_twin(settings):
    """In float32, for speed: a few ReLUs then fall on the other side of zero. The benchmark is exact."""
    output_error, gradient_error = compare_deeplab({**settings, "head_channels": 16}, (305, 5), "float32")
    assert output_error < 1e-4
    assert gradient_error < 2e-2


@pytest.mark.parametrize("overrides", [["model.norm=group"], ["model.norm=frozen", "loss.class_weights=[1,5,0.5]"]])
def test_micro_batches_of_one_give_the_whole_batch_s_update(overrides):
    task = tiny_task(*overrides)
    whole, single = make_step(task, 3), make_step(task, 1)
    before = weights_of(whole.model)
    assert single(random_batch(), 0, 1.0).loss == pytest.approx(whole(random_batch(), 0, 1.0).loss, rel=1e-5)
    expected, found = weights_of(whole.model), weights_of(single.model)
    for name in ("backbone.stem.0.conv.weight", "aspp.pooled.conv.weight", "classifier.bias"):
        assert relative_error(found[name] - before[name], expected[name] - before[name]) < 1e-2
    assert all((found[name] == before[name]).all() for name in before if name.endswith(("_mean", "_variance")))


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_the_pooled_branch_learns_from_one_image_and_is_the_same_in_evaluation(norm):
    step = make_step(tiny_task(f"model.norm={norm}", "optimizer.weight_decay=0"), 1)
    pooled = step.model.aspp.pooled
    before = pooled.conv.weight.numpy().copy()
    assert step(take_rows(random_batch(), slice(1)), 0, 1.0).skipped is None
    assert np.abs(pooled.conv.weight.numpy() - before).max() > 1e-5
    x = paddle.randn([1, before.shape[1], 1, 1])
    in_training = pooled(x).numpy()
    pooled.eval()
    np.testing.assert_allclose(pooled(x).numpy(), in_training, atol=1e-5)


def test_a_batch_without_a_valid_pixel_is_harmless():
    result = make_step(tiny_task())(take_rows(random_batch(), slice(2, 3)), 0, 1.0)
    assert (result.loss, result.gradient_norm, result.skipped) == (0, 0, None)


@pytest.mark.parametrize(
    ("world_size", "overrides", "synchronised"),
    [(2, [], True), (1, [], False), (2, ["model.sync_batch_norm=false"], False), (2, ["model.norm=frozen"], False)],
)
def test_batch_norm_is_synchronised_on_several_ranks_only(monkeypatch, world_size, overrides, synchronised):
    names = weights_of(tiny_task().build_model()).keys()
    monkeypatch.setattr(paddle.distributed, "get_world_size", lambda: world_size)
    model = tiny_task(*overrides).build_model()
    norms = [layer for layer in model.sublayers() if hasattr(layer, "_variance")]
    assert {isinstance(layer, nn.SyncBatchNorm) for layer in norms} == {synchronised}
    assert weights_of(model).keys() == names  # so a checkpoint moves between one card and several


def test_the_recipe_decays_neither_norms_nor_depthwise_kernels():
    step = make_step(tiny_task("optimizer.weight_decay=0.5"))
    before = weights_of(step.model)
    step(take_rows(random_batch(), slice(2, 3)), 0, 1.0)  # no valid pixel, so only the decay acts
    changed = {name for name, array in weights_of(step.model).items() if (array != before[name]).any()}
    kernels = {name for name, array in before.items() if array.ndim == 4}
    assert {name for name in changed if name.endswith(".weight")} == {n for n in kernels if "conv_dw" not in n}


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_a_timm_classifier_starts_the_backbone(tmp_path, norm):
    theirs = timm.create_model("resnet18d").state_dict()
    save_file(theirs, tmp_path / "model.safetensors")
    task = tiny_task("model.backbone=resnet18_vd", f"model.norm={norm}")
    model = task.build_model()
    load_pretrained(task, model, str(tmp_path), print)
    name = "layer4.0.downsample.1.weight"
    np.testing.assert_array_equal(weights_of(model)[f"backbone.{name}"], theirs[name])


class OwnBackbone(nn.Layer):
    def __init__(self, output_stride, norm):
        super().__init__()
        self.inner = resnet(18, 0, output_stride=output_stride, norm=norm)
        self.channels, self.stages = self.inner.channels, self.inner.stages


def test_a_backbone_of_one_s_own():
    model = tiny_task(f"model.backbone={__name__}:OwnBackbone").build_model()
    assert model(paddle.zeros([1, 3, 20, 17])).shape == [1, 3, 20, 17]
    with pytest.raises(ConfigError, match="must take output_stride and norm"):
        tiny_task("model.backbone=paddle.nn:ReLU").build_model()
