"""`model.name` and `model.args`, with a class of one's own in every task."""

import pytest
from paddle import nn

from tests.settings.probes import outline, shapes
from zoo.cv.detection.architecture import DetectionArchitecture
from zoo.nlp.translation.architecture import TranslationArchitecture
from zoo.video.localisation.architecture import LocalisationArchitecture

HERE = "tests.settings.test_own_models"


class Network(nn.Layer):
    def __init__(self, size=1, **from_the_data):
        super().__init__()
        self.linear = nn.Linear(size, 1)


class Detector(DetectionArchitecture):
    def build_model(self):
        return Network(**self.config.model.args)


class Translator(TranslationArchitecture):
    def build_model(self):
        return Network(**self.config.model.args)


class Localiser(LocalisationArchitecture):
    def build_model(self):
        return Network(**self.config.model.args)


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("vgg16", "Network"),
        ("deeplabv3p", "Network"),
        ("lstm_ptb", "Network"),
        ("lstm_series", "Network"),
        ("transformer_base", "Translator"),
        ("mask_rcnn", "Detector"),
        ("ctcn", "Localiser"),
    ],
)
def test_the_class_that_is_named_is_built_with_its_arguments(config, name):
    assert shapes(outline(config, f"model.name={HERE}:{name}", "model.args.size=5"), nn.Linear) == [[5, 1]]
