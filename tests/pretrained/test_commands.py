"""Starting from weights through the commands: convert, hub names, the settings that come along, and `official`."""

import json
import os
import shutil
import socket
import time
from pathlib import Path

import numpy as np
import paddle
import pytest
import yaml
from PIL import Image
from safetensors.numpy import save_file

import zoo
from tests.support import run_command, tiny_config, train_tiny, weights_of, write_image
from zoo import catalogue
from zoo.cli import main
from zoo.config import load_config, shipped_configs
from zoo.cv.class_names import COCO, COCO_BY_ID, imagenet
from zoo.pretrained import hub as hubs

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
HALF = {"mean": [0.5, 0.5, 0.5], "std": [0.25, 0.25, 0.25]}
ONE_STEP = ("train.stop_step=1", "data.augment.mixup=0")


def bare_weights(num_classes=3, stated=None, folder="weights"):
    """Of the tiny recipe's network."""
    Path(folder).mkdir()
    save_file(weights_of(zoo.create_model(tiny_config(), num_classes=num_classes)), f"{folder}/model.safetensors")
    if stated is not None:
        Path(folder, "config.json").write_text(json.dumps(stated))
    return folder


def test_converted_weights_predict_evaluate_export_and_train_like_a_run(photos, capsys):
    model = zoo.create_model(tiny_config(), num_classes=3)
    paddle.save(model.state_dict(), "mine.pdparams")
    Path("classes.txt").write_text("red\ngreen\nblue\n")
    arguments = ["convert", "mine.pdparams", "-c", "tiny.yaml", "--out", "made", "--classes", "classes.txt", "--json"]
    assert main(arguments) == 0
    assert json.loads(capsys.readouterr().out)["classes"] == ["red", "green", "blue"]
    Path("mine.pdparams").unlink()
    converted = zoo.load("made")
    np.testing.assert_equal(weights_of(converted.model), weights_of(model))
    assert converted.evaluate(photos)["evaluated_samples"]["read"] == 9
    with pytest.raises(zoo.InputError, match="mine.pdparams came without data; give some with --data"):
        converted.evaluate()
    converted.export("exported")
    image = photos / "val/red/0.png"
    assert zoo.load("exported").predict(image)[0]["score"] == pytest.approx(converted.predict(image)[0]["score"], 1e-4)
    for folder in ("made", "exported"):
        _, header, card = Path(folder, "README.md").read_text().split("---\n", 2)
        assert yaml.safe_load(header)["library_name"] == "paddle-zoo"
        assert "converted_from: mine.pdparams" in card and "green" in card and str(Path.cwd()) not in card
    train_tiny(photos, "model.pretrained=made", *ONE_STEP)
    assert "the classes differ: fc" in capsys.readouterr().out  # the data has them in another order
    with pytest.raises(zoo.InputError, match="made is not empty"):
        zoo.convert("made", None, "made")


@pytest.mark.parametrize(
    ("classes", "message"),
    [(["a", "b"], "3 classes, but 2 are named"), ("coco", "no known data set of 3 classes")],
)
def test_wrong_class_names_are_refused_and_nothing_is_written(classes, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.convert(bare_weights(), tiny_config(), "made", classes)
    assert not Path("made").exists()


def test_a_multi_label_model_of_transformers_ends_in_sigmoids():
    stated = {"problem_type": "multi_label_classification", "id2label": {"0": "a", "1": "b", "2": "c"}}
    folder = bare_weights(stated=stated)
    Path(folder, "preprocessor_config.json").write_text('{"size": {"shortest_edge": 48}, "do_normalize": false}')
    zoo.convert(folder, tiny_config(), "made")
    converted = zoo.load("made")
    (report,) = converted.predict(write_image("a.png"), probabilities=True)
    assert report["probabilities"] == pytest.approx(dict.fromkeys("abc", 0.5), abs=0.1)
    assert converted.config.data.std == (1, 1, 1)


def test_a_class_name_stays_text_in_the_card():
    zoo.convert(bare_weights(), tiny_config(), "made", ["```", "<script>", "```"])
    card = Path("made/README.md").read_text()
    assert card.count("\n````") == 2 and "<script>" in card.split("\n````")[1]
    assert zoo.load("made").task.description.classes == ("``` (class 0)", "<script>", "``` (class 2)")


@pytest.mark.parametrize(
    ("config", "count", "expected"),
    [
        ("deeplabv3p", 19, "road"),
        ("deeplabv3p", 21, "background"),
        ("mask_rcnn", 80, "person"),
        ("ctcn", 5, "0"),
        ("ctcn_i3d", 5, "0"),  # with a projection
    ],
)
def test_the_count_of_classes_comes_from_the_file_and_known_ones_are_named(config, count, expected):
    demo = load_config(config, demo=True).model_dump(mode="json")
    small = {"model": demo["model"], "data.image_size" if "ctcn" not in config else "data.length": 64}
    width = {"data.feature_width": 9} if "ctcn" in config else {}
    paddle.save(zoo.create_model(config, False, count, small | width).state_dict(), "w.pdparams")
    made = zoo.convert("w.pdparams", config, "made", overrides=small)
    assert (len(made["classes"]), made["classes"][0], made.get("feature_width", 9)) == (count, expected, 9)
    if config == "mask_rcnn":
        assert zoo.load("made").task.description.category_ids[10:12] == (11, 13)


def test_the_known_names_are_torchvisions_and_timms():
    meta = pytest.importorskip("torchvision.models._meta")
    theirs = dict(enumerate(meta._COCO_CATEGORIES[1:], 1))
    assert {
        number: name for number, name in theirs.items() if name != "N/A"
    } == COCO and COCO_BY_ID.keys() == theirs.keys()
    info = timm.data.ImageNetInfo()
    assert list(imagenet().items()) == [(one, info.label_name_to_description(one)) for one in info.label_names()]


def test_weights_that_cannot_predict_are_refused():
    torch.save(timm.create_model("resnet18").state_dict(), "backbone.pth")
    with pytest.raises(zoo.InputError, match="has no weights for aspp, decoder, classifier.*give them to `train`"):
        zoo.convert("backbone.pth", "small/deeplabv3p", "made")
    with pytest.raises(zoo.InputError, match="use `zoo convert backbone.pth -c CONFIG"):
        zoo.load("backbone.pth")
    with pytest.raises(zoo.InputError, match="such as a vocabulary"):
        zoo.convert("backbone.pth", "lstm_ptb", "made")


def test_a_timm_model_on_the_hub_predicts_as_timm_does_also_offline(hub, monkeypatch):
    torch.manual_seed(0)
    theirs = timm.create_model("resnet18", num_classes=1000).eval()
    theirs.pretrained_cfg = theirs.pretrained_cfg | HALF | {"input_size": (3, 64, 64), "crop_pct": 0.9}
    timm.models._hub.save_for_hf(theirs, "published", safe_serialization=True)
    hub.publish("someone/resnet18", Path("published"))
    ids = list(imagenet())
    write_image(f"data/val/{ids[3]}/a.png", size=(90, 131))
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    pixels = transform(Image.open(f"data/val/{ids[3]}/a.png"))[None]
    with torch.no_grad():
        expected = theirs(pixels).softmax(1)[0].numpy()
        features = theirs.forward_head(theirs.forward_features(pixels), pre_logits=True)[0].numpy()
    opened = zoo.load("someone/resnet18")
    (found,) = opened.predict("data", embeddings=True, probabilities=True)
    np.testing.assert_allclose(list(found["probabilities"].values()), expected, rtol=1e-4)
    np.testing.assert_allclose(found["embedding"], features, atol=1e-5)
    assert found["label"] == list(imagenet().values())[expected.argmax()]
    assert opened.evaluate("data")["evaluated_samples"]["read"] == 1
    monkeypatch.setattr(hubs, "TIMEOUT_S", 0.2)
    hub.is_awake.clear()
    assert zoo.load("someone/resnet18").path == opened.path
    plain = zoo.create_model("someone/resnet18", num_classes=7)
    assert plain(paddle.to_tensor(pixels.numpy())).shape == [1, 7] and plain.zoo_config.data.std == (0.25,) * 3
    np.testing.assert_array_equal(plain.conv1.weight.numpy(), theirs.conv1.weight.detach())


def test_our_own_folders_load_from_the_hub(hub, photos, capsys):
    run = train_tiny(photos, *ONE_STEP)
    zoo.convert(run, None, "made")
    zoo.export(run, "exported")
    assert str(photos) not in Path("made/checkpoint.json").read_text()
    (expected,) = run.predict(photos / "val/red/0.png")
    for folder in ("made", "exported"):
        hub.publish(f"me/{folder}", Path(folder))
        (found,) = zoo.load(f"me/{folder}").predict(photos / "val/red/0.png")
        assert (found["label"], found["score"]) == (expected["label"], pytest.approx(expected["score"], 1e-4))
    capsys.readouterr()
    train_tiny(photos, "model.pretrained=me/made", *ONE_STEP)
    said = capsys.readouterr().out
    assert "Loaded 54 tensors from me/made" in said and "Randomly" not in said


def test_the_hubs_refusals_name_their_remedy(hub):
    with pytest.raises(zoo.InputError, match="status 404.*check the name"):
        zoo.load("nobody/nothing")
    hub.publish("someone/vit", Path(bare_weights(stated={"model_type": "vit"})))
    with pytest.raises(zoo.InputError, match="its network is vit.*zoo convert someone/vit -c CONFIG"):
        zoo.load("someone/vit")
    other = bare_weights(stated={"model_type": "resnet", "downsample_in_bottleneck": True}, folder="other")
    with pytest.raises(zoo.InputError, match="sets downsample_in_bottleneck"):
        zoo.convert(other, tiny_config(), "made")


def test_a_hub_that_never_answers_fails_in_time_whatever_its_library_is_told(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        variables = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "HF_HUB_ETAG_TIMEOUT": "999"}
        started = time.monotonic()
        result = run_command(
            "predict", "someone/resnet18", "a.jpg", env=os.environ | variables | {"NO_PROXY": "127.0.0.1"}
        )
    assert result.returncode == 2 and "HF_ENDPOINT" in result.stderr and time.monotonic() - started < 30


def test_training_takes_the_normalisation_of_its_weights_and_resumes_without_them(photos, capsys):
    weights = bare_weights(stated={"pretrained_cfg": HALF | {"input_size": [3, 48, 48]}})
    first = train_tiny(photos, f"model.pretrained={weights}", *ONE_STEP, out="first")
    assert (first.config.data.std, first.config.data.image_size) == ((0.25,) * 3, 32)
    assert "data.mean=[0.5, 0.5, 0.5]" in capsys.readouterr().out
    second = train_tiny(photos, "model.pretrained=first", "data.mean=[0,0,0]", *ONE_STEP)
    assert (second.config.data.mean, second.config.data.std) == ((0,) * 3, (0.25,) * 3)
    assert "first has data.mean=[0.5, 0.5, 0.5], but the config says [0.0, 0.0, 0.0]" in capsys.readouterr().out
    shutil.rmtree(weights)
    resumed = train_tiny(
        photos, f"model.pretrained={weights}", ONE_STEP[1], "train.stop_step=2", out="first", resume=True
    )
    assert (resumed.summary["steps"], resumed.config.data.std) == (2, (0.25,) * 3)


@pytest.mark.parametrize(
    ("stated", "said"),
    [
        ({"label_names": ["cat", "dog", "fox"]}, "classes differ: fc"),
        ({"id2label": {"0": "blue", "1": "green", "2": "red"}}, "Loaded 54 tensors"),
        ({"pretrained_cfg": {"std": [0, 0, 0]}}, "pretrained_cfg.std.0 cannot be used"),
    ],
)
def test_what_a_hub_config_states_is_heeded_or_warned_of(photos, capsys, stated, said):
    train_tiny(photos, f"model.pretrained={bare_weights(stated=stated)}", *ONE_STEP)
    assert said in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "stated", "name"),
    [
        ("config.json", {"pretrained_cfg": {"interpolation": "lanczos"}}, "lanczos"),
        ("preprocessor_config.json", {"resample": Image.Resampling.NEAREST}, "nearest"),
    ],
)
def test_a_resizing_filter_that_we_lack_is_warned_of(capsys, file, stated, name):
    Path(bare_weights(), file).write_text(json.dumps(stated))
    zoo.convert("weights", tiny_config(), "made")
    assert f"resizes with the filter '{name}', which is not supported" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("config", "setting"),
    [
        ("resnet18", "model.depth=18"),
        ("resnet18", "model.name=backbone model.backbone=resnet18"),
        ("small/deeplabv3p", "model.backbone=resnet18"),
        ("faster_rcnn", "model.backbone=resnet18"),
    ],
)
def test_the_first_projection_adds_a_shortcut(config, setting):
    with paddle.LazyGuard():
        plain, paddles = (
            zoo.create_model(config, False, 2, [*setting.split(), f"model.first_projection={value}"]).state_dict()
            for value in ("false", "true")
        )
    added = {name.removeprefix("backbone."): paddles[name].shape for name in paddles.keys() - plain.keys()}
    assert len(added) == 5 and added["layer1.0.downsample.0.weight"] == [64, 64, 1, 1]


def test_official_is_the_address_of_the_recipes_weights(server, photos, monkeypatch):
    server.files["/VGG.pdparams"] = Path(bare_weights(), "model.safetensors").read_bytes()
    address = f"{server.url}/VGG.pdparams?signature={'a' * 300}"  # too long for a file's name
    monkeypatch.setitem(catalogue._WEIGHTS, "vgg16", (catalogue.Weights("official", "PaddleClas", address),))
    assert train_tiny(photos, "model.pretrained=official", *ONE_STEP).config.model.pretrained == address
    assert (
        zoo.convert("official", tiny_config(), "made")["source"] == address.partition("?")[0] and len(server.sent) == 1
    )
    with pytest.raises(zoo.InputError, match="the config lstm_ptb has none; see `zoo list --weights`"):
        load_config("lstm_ptb", ["model.pretrained=official"])


def test_the_list_says_which_weights_exist_and_which_were_opened(capsys):
    assert catalogue._WEIGHTS.keys() <= shipped_configs().keys()
    assert main(["list", "--weights"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["resnet50", "transformers", "opened", "microsoft/resnet-50"] in rows
    assert ["ctcn", "PaddleVideo", "not", "opened", "official"] in [row[:5] for row in rows]
