"""Our networks against the published parameter counts, torchvision and timm."""

from pathlib import Path

import numpy as np
import paddle
import pytest

from readers.images.decode import ImageDecoder
from tests.support import make_task, relative_error
from zoo.cv.backbones import VGG, resnet, se_resnext
from zoo.cv.classification.architecture import cross_entropy
from zoo.cv.layers import BatchNorm
from zoo.pretrained.loading import from_torch, load_pretrained
from zoo.runs.weights import assign, count_parameters, named_tensors
from zoo.runtime.upload import to_tensor
from zoo.task import Inputs

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")


@pytest.mark.parametrize(
    ("config", "overrides", "expected"),
    [
        *[(f"vgg{depth}", [], n) for depth, n in {11: 132863336, 13: 133047848, 16: 138357544, 19: 143667240}.items()],
        *[(f"vgg{d}_bn", [], n) for d, n in {11: 132868840, 13: 133053736, 16: 138365992, 19: 143678248}.items()],
        ("vgg16", ["model.conv_bias=false"], 138353320),
        ("se_resnext50", [], 27559896),
        ("se_resnext101", [], 48955416),
        ("se_resnext152", [], 121737048),
        ("se_resnext152", ["model.group_width=2"], 64858200),
        ("resnet18", [], 11689512),
        ("resnet50", [], 25557032),
        ("resnet101", [], 44549160),
    ],
)
def test_parameter_counts(config, overrides, expected):
    with paddle.LazyGuard():
        assert count_parameters(make_task(config, *overrides).build_model()) == expected


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ("vgg16_bn", ["model.hidden=64"]),
        ("se_resnext50", []),
        ("mobilenet_v1", ["model.relu6=true", "model.backbone_width=0.25"]),
        ("mobilenet_v1", []),
    ],
)
def test_logits_and_gradients_match_in_float64(config, settings):
    """Float64, since in float32 a ReLU or pooling window that rounds the other way hides real differences."""
    from benchmarks.twins.classifier import classifier

    torch.manual_seed(0)
    task = make_task(config, "model.dropout=0", *settings)
    if config == "mobilenet_v1":
        model = task.config.model
        make_twin = timm.models.efficientnet._gen_mobilenet_v1  # which alone takes a width
        twin = make_twin("mobilenetv1_100", model.backbone_width, act_layer="relu6" if model.relu6 else "relu")
    else:
        twin = classifier(task.config.model, 1000)
    for layer in twin.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)  # timm starts some at zero, which hides whole branches
            torch.nn.init.normal_(layer.bias, std=0.1)
    twin.double()
    paddle.set_default_dtype("float64")
    try:
        with paddle.LazyGuard():
            model = task.build_model()
    finally:
        paddle.set_default_dtype("float32")

    def converted(tensors):
        rename = task.plan_weights(model, tensors).rename
        return from_torch({rename.get(k, k): v.numpy() for k, v in tensors.items() if "num_batches" not in k}, model)

    for key, array in converted(twin.state_dict()).items():
        named_tensors(model)[key].get_tensor().set(np.ascontiguousarray(array), paddle.CPUPlace())
    images, labels = np.random.default_rng(0).normal(size=(2, 3, 64, 72)), np.array([3, 998])
    expected = twin(torch.from_numpy(images))
    torch.nn.functional.cross_entropy(expected, torch.from_numpy(labels), label_smoothing=0.125).backward()
    logits = model(paddle.to_tensor(images))
    cross_entropy(logits, paddle.to_tensor(labels), 0.125).mean().backward()
    errors = {"logits": relative_error(logits.numpy(), expected.detach().numpy())}
    ours = dict(model.named_parameters())
    for key, gradient in converted({key: p.grad for key, p in twin.named_parameters()}).items():
        if key.endswith("conv.bias"):  # BatchNorm cancels it, so both are rounding noise around zero
            assert np.abs(ours[key].grad.numpy()).max() < 1e-10
        else:
            errors[key] = relative_error(ours[key].grad.numpy(), gradient)
    print(f"{config}: logits {errors['logits']:.1e}, worst gradient {max(errors.values()):.1e}")
    assert len(errors) > 40
    assert max(errors.values()) < 1e-8


def narrowed(make_twin):
    """With 32 hidden units in place of VGG's 4096, whose weights would take most of the test's time."""
    with torch.device("meta"):
        twin = make_twin()
    for layer in twin.modules():
        for name, weight in list(layer.named_parameters(recurse=False)):
            shape = [32 if side == 4096 else side for side in weight.shape]
            setattr(layer, name, torch.nn.Parameter(torch.empty(shape)))
    twin.to_empty(device="cpu")
    for layer in twin.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.reset_parameters()
            torch.nn.init.kaiming_uniform_(layer.weight)  # so that the input still shows in the logits
    return twin


@pytest.mark.parametrize(
    ("config", "make_twin"),
    [
        ("vgg11_bn", lambda: torchvision.models.vgg11_bn(init_weights=False)),
        ("vgg11", lambda: timm.create_model("vgg11")),
        ("se_resnext50", lambda: timm.create_model("seresnext50_32x4d", zero_init_last=False)),
    ],
)
def test_files_with_torchvision_and_timm_names_load(config, make_twin):
    from safetensors.torch import save_file

    torch.manual_seed(0)
    is_vgg = config.startswith("vgg")
    twin = (narrowed(make_twin) if is_vgg else make_twin()).eval()
    save_file(twin.state_dict(), "twin.safetensors")
    task = make_task(config, "model.hidden=32") if is_vgg else make_task(config)
    model = task.build_model()
    load_pretrained(task, model, "twin", print)
    Path("twin.safetensors").unlink()
    model.eval()
    images = np.random.default_rng(0).normal(size=(1, 3, 224, 224)).astype("float32")
    with torch.no_grad(), paddle.no_grad():
        assert relative_error(model(paddle.to_tensor(images)).numpy(), twin(torch.from_numpy(images)).numpy()) < 1e-4


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_real_weights_give_timms_predictions(name):
    import sklearn.datasets

    folder = Path(sklearn.datasets.__file__).parent / "images"
    photos = np.stack([ImageDecoder().read(str(folder / f))[100:324, 200:424] for f in ("china.jpg", "flower.jpg")])
    task = make_task(name)
    model = task.build_model()
    load_pretrained(task, model, f"timm/{name}.a1_in1k", print)
    model.eval()
    ours = np.stack([p["probabilities"] for p in task.predict(model, Inputs({"image": photos}, to_tensor))])
    twin = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
    normalise = torchvision.transforms.Normalize(twin.pretrained_cfg["mean"], twin.pretrained_cfg["std"])
    with torch.no_grad():
        theirs = twin(normalise(torch.from_numpy(photos).permute(0, 3, 1, 2) / 255)).softmax(1).numpy()
    print(f"{name}: {relative_error(ours, theirs):.1e}")
    np.testing.assert_array_equal(ours.argsort()[:, -5:], theirs.argsort()[:, -5:])
    assert relative_error(ours, theirs) < 1e-4


@pytest.mark.parametrize(
    "build", [lambda: VGG(11, 7, True, width=0.125, hidden=16), lambda: resnet(18, 7), lambda: se_resnext(50, 7)]
)
def test_any_input_size_trains(build):
    model = build()
    for size in [(1, 1), (8, 8), (33, 70)]:
        logits = model(paddle.randn([1, 3, *size]))
        logits.sum().backward()
        assert logits.shape == [1, 7]
        assert np.isfinite(logits.numpy()).all()


def test_batch_norm_of_a_single_value_uses_the_running_statistics():
    layer = BatchNorm(2)
    assign({"m": layer._mean, "v": layer._variance}, {"m": np.array([1, 2]), "v": np.array([4, 16])}, "test", "")
    np.testing.assert_allclose(layer(paddle.full([1, 2, 1, 1], 10.0)).numpy().ravel(), [4.5, 2], rtol=1e-5)
