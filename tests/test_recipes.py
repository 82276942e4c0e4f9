"""The full recipes against the values in their sources, which docs/reference/recipes.md names."""

import numpy as np
import pytest
from paddle import nn

import zoo
from readers.images.transforms import jitter_colour
from readers.segmentation.augment import augment
from tests.support import TOY, make_task
from zoo.config import differences, load_config, shipped_configs
from zoo.engine.step import build_model

PUBLISHED = {
    "transformer_base": {"schedule.warmup": 8000, "data.bucket_size": 4096, "decode.length_penalty": 0},
    "bert": {"train.epochs": 3, "train.batch_size": 32, "optimizer.lr": 2e-5, "schedule.warmup": 0.1},
    "ernie": {"train.epochs": 10, "train.batch_size": 24, "optimizer.lr": 5e-5, "data.max_length": 256},
    "bert_pretrain": {"train.max_steps": 10**6, "train.batch_size": 256, "optimizer.lr": 1e-4, "schedule.warmup": 0.01},
    "transformer_big": {"schedule.warmup": 8000, "train.batch_size": 8 * 4096, "model.dropout": 0.3},
    "seq2seq": {"train.epochs": 12, "optimizer.clip_norm": 5, "loss.per": "sentence", "decode.beam_size": 10},
    "deeplabv3p_resnet50": {"train.batch_size": 8, "data.augment.hue": 0.07, "data.augment.color_chance": 0.5},
    "deeplabv3p_resnet50_voc": {"train.batch_size": 16, "train.max_steps": 40000},
    "deeplabv3p_resnet101_voc": {"train.batch_size": 16, "train.max_steps": 40000},
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_settings_are_the_published_ones(name):
    values = {key: value for key, (_, value) in differences({}, load_config(name).model_dump(mode="json")).items()}
    assert {key: values.get(key) for key in PUBLISHED[name]} == PUBLISHED[name]


def test_the_paddleseg_head_starts_as_paddles_own_layers_do():
    """PaddleSeg names no initialiser."""
    model = build_model(make_task("deeplabv3p_resnet50"))
    head = {path: layer for path, layer in model.named_sublayers() if not path.startswith("backbone")}
    convolutions = {path: layer for path, layer in head.items() if isinstance(layer, nn.Conv2D)}
    for path, layer in convolutions.items():
        out, width, side, _ = layer.weight.shape
        stock = nn.Conv2D(width * layer._groups, out, side, groups=layer._groups)
        assert layer.weight.std().item() == pytest.approx(stock.weight.std().item(), rel=0.1), path
    assert len(convolutions) == 15
    assert head["aspp.branches.1.conv_dw"].weight.std().item() == pytest.approx(0.0104, rel=0.03)


def test_xception_scores_a_cityscapes_frame_at_the_published_size(monkeypatch):
    task, seen = make_task("deeplabv3p", "model.num_classes=2"), []
    monkeypatch.setattr(
        task.architecture, "_classify", lambda _, x: seen.append(x.shape) or np.ones((2, *x.shape[:2]), np.float32)
    )
    assert task.label(None, np.zeros((1024, 2048, 3), np.uint8)).shape == (1024, 2048)
    assert seen == [(1025, 2049, 3)]


def test_each_colour_change_is_made_by_chance():
    image, rng = np.random.default_rng(0).integers(60, 200, (8, 8, 3), dtype=np.uint8), np.random.default_rng(1)
    untouched = np.mean([np.array_equal(jitter_colour(image, 0.4, 0.07, rng, 0.5), image) for _ in range(2000)])
    assert untouched == pytest.approx(1 / 16, abs=0.02)
    still = ["data.image_size=8", "data.augment.scale=[1,1]", "data.augment.flip=false", "data.augment.color_chance=0"]
    crop, _ = augment(image, np.zeros((8, 8), np.int16), load_config("deeplabv3p_resnet50", still).data, rng)
    assert np.array_equal(crop, image)


def test_recipes_whose_scores_need_pretrained_weights_say_so(capsys):
    needy = {name for name in shipped_configs() if load_config(name).model.pretrained_needed}
    detectors = {name for name in shipped_configs() if "rcnn" in name or "retina" in name}
    segmenters = {name for name in shipped_configs() if name.startswith("deeplab")}
    assert needy == {*detectors, *segmenters, "bert", "ernie", "xlnet", "small/bert"}
    assert not any(load_config(name, demo=True).model.pretrained_needed for name in shipped_configs())
    settings = ["model.pretrained_needed=an ImageNet backbone", "train.max_steps=1"]
    zoo.train(TOY, None, settings, out="run")
    assert "needs an ImageNet backbone, but the run starts from random weights" in capsys.readouterr().out
    zoo.train(TOY, None, [*settings, "model.pretrained=run"])
    zoo.train(TOY, None, settings, out="run", resume=True)
    assert "Warning" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ("name=piecewise milestones=[2,4,9]", "schedule.milestones has 4, 9 epochs, but the run ends at step 12"),
        ("name=piecewise unit=steps milestones=[9000]", "schedule.milestones has 9000 steps"),
        ("name=exponential hold=4", "schedule.hold has 4 epochs"),
        ("warmup=5", "the warm-up takes 15 steps"),
        ("name=piecewise unit=steps milestones=[11] warmup=12", None),
    ],
)
def test_a_part_of_the_schedule_that_is_never_reached_gets_a_warning(settings, warning, capsys):
    zoo.train(TOY, None, [f"schedule.{pair}" for pair in settings.split()])
    warnings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Warning")]
    assert len(warnings) == bool(warning) and all(warning in line for line in warnings)
