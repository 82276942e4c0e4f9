"""Every test here starts on the plug-in device, and so do the processes that it starts."""

import os

import pytest

import zoo
from tests.device import card

os.environ.update(card.environment())  # before Paddle is imported


@pytest.fixture(autouse=True)
def on_the_card():
    zoo.prepare(card.DEVICE)
