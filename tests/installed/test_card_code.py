"""The code for cards on Paddle's real GPU build, as far as it runs without a card."""

import json
import shutil
from pathlib import Path

import pytest

from tests.device import registry
from tests.installed.conftest import EXTRAS
from tests.installed.tour import CONFIGS


@pytest.fixture(scope="module")
def found(environments):
    def run(environment):
        script = shutil.copy(Path(__file__).with_name("card_code.py"), environment.home)
        return json.loads(environment.run("python", script, *CONFIGS).stdout.splitlines()[-1])

    return {extra: run(environments[extra]) for extra in EXTRAS}


def test_the_listing_of_gpu_kernels_is_the_real_builds(environments):
    assert environments["gpu"].run("python", registry.__file__).stdout == registry.LISTING.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", CONFIGS)
def test_both_builds_estimate_a_card_alike(found, name):
    assert found["gpu"]["estimates"][name] == pytest.approx(found["cpu"]["estimates"][name], rel=0.1)


@pytest.mark.parametrize("name", CONFIGS)
def test_static_training_equals_eager_training(found, name):
    eager, static = found["gpu"]["static"][name]
    assert static == pytest.approx(eager, rel=1e-3)


@pytest.mark.parametrize("name", ["momentum", "adam", "adamw"])
def test_the_fused_optimisers_equal_the_plain_ones(found, name):
    fused, plain = found["gpu"]["fused"][name]
    assert fused == pytest.approx(plain, abs=1e-5)


def test_half_weights_hand_their_gradients_on(found):
    assert found["gpu"]["half_weights"] == [[6, 6], [2, 2]]


def test_the_gpu_build_has_the_flags_that_we_set_and_its_cards_are_known(found):
    assert found["gpu"]["flags"] == [[True] * 3, [False] * 3]
    assert (found["gpu"]["kinds"], found["gpu"]["architectures"]) == (["gpu"], [61, 70, 75, 80, 86])
