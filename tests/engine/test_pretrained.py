"""Whose layout a safetensors file has is decided from evidence, said, or refused."""

import itertools

import numpy as np
import pytest
from paddle import nn
from safetensors.numpy import save_file

import zoo
from tests.support import make_task, weights_of
from zoo.pretrained.loading import load_pretrained


def network(*widths, norm=False):
    layers = [nn.Linear(a, b) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(*([nn.BatchNorm1D(widths[0])] if norm else []), *layers)


def load(source, target, layout, *settings, metadata=None, torch_names=False):
    arrays = {k: np.ascontiguousarray(v.T if layout == "pytorch" else v) for k, v in weights_of(source).items()}
    if torch_names:
        arrays = {k.replace("_mean", "running_mean").replace("_variance", "running_var"): v for k, v in arrays.items()}
    save_file(arrays, "weights.safetensors", metadata)
    said = []
    load_pretrained(make_task("vgg16", *settings), target, "weights.safetensors", said.append)
    return "\n".join(said)


def assert_same(source, target, layers=None):
    expected, found = (
        {k: v for k, v in weights_of(m).items() if layers is None or k[0] in layers} for m in (source, target)
    )
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(("layout", "name"), [("paddle", "Paddle's"), ("pytorch", "PyTorch's")])
@pytest.mark.parametrize("metadata", [None, {"format": "pt"}, {"format": "pd"}])
@pytest.mark.parametrize("num_classes", [3, 5, 8])
def test_a_shape_decides_for_the_square_layers_too(layout, name, metadata, num_classes):
    source, target = network(8, 8, 3), network(8, 8, num_classes)
    said = load(source, target, layout, metadata=metadata)
    assert_same(source, target, None if num_classes == 3 else "0")
    assert f"read in {name} layout, since 1.weight is" in said and ("Randomly" in said) == (num_classes != 3)


def test_a_shape_outweighs_the_names_of_the_statistics():
    source, target = network(8, 8, 3, norm=True), network(8, 8, 3, norm=True)
    load(source, target, "paddle", torch_names=True)
    assert_same(source, target)


@pytest.mark.parametrize(
    ("layout", "norm", "settings", "options", "reason"),
    [
        ("paddle", True, [], {}, "it holds 0._variance"),
        ("pytorch", True, [], {"torch_names": True}, "it holds 0.running_var"),
        ("pytorch", False, [], {"metadata": {"format": "pt"}}, "format=pt"),
        (
            "paddle",
            False,
            ["model.pretrained_layout=paddle"],
            {"metadata": {"format": "pt"}},
            "is set in model.pretrained_layout",
        ),
        ("pytorch", False, ["model.pretrained_layout=pytorch"], {}, "is set in model.pretrained_layout"),
    ],
)
def test_square_layers_alone_follow_other_evidence(layout, norm, settings, options, reason):
    source, target = network(8, 8, 8, norm=norm), network(8, 8, 8, norm=norm)
    assert reason in load(source, target, layout, *settings, **options)
    assert_same(source, target)


@pytest.mark.parametrize(("norm", "metadata"), [(False, None), (False, {"format": "np"}), (True, {"format": "pt"})])
def test_an_open_case_is_refused(norm, metadata):
    with pytest.raises(zoo.InputError, match="do not show whether.*set model.pretrained_layout to paddle or pytorch"):
        load(network(8, 8, 8, norm=norm), network(8, 8, 8, norm=norm), "paddle", metadata=metadata)


def test_a_setting_that_the_shapes_contradict_is_refused():
    with pytest.raises(zoo.InputError, match=r"1.weight is \[8, 3\] for 8 inputs, as in Paddle"):
        load(network(8, 8, 3), network(8, 8, 3), "paddle", "model.pretrained_layout=pytorch")
