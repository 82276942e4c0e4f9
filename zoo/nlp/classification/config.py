"""The settings of text classification."""

from pydantic import Field, PositiveInt, model_validator

from readers.labelled_text import LabelledTextConfig
from readers.settings import Config, PathText
from zoo.experiment import Experiment, ModelConfig, NetworkConfig
from zoo.nlp.encoders.config import BertConfig, XLNetConfig


class TextModelConfig(ModelConfig):
    num_classes: PositiveInt | None = Field(
        None, description="The number of classes, or 1 for regression. Unset: taken from the data."
    )


class OwnTextModelConfig(NetworkConfig, TextModelConfig):
    pass


class BertClassifierConfig(BertConfig, TextModelConfig):
    pass


class XLNetClassifierConfig(XLNetConfig, TextModelConfig):
    pass


class TextMetricConfig(Config):
    positive_class: PathText | None = Field(
        None, description="With two classes, the class that `f1` is computed for. Unset: the second class."
    )


class TextExperiment(Experiment):
    model: OwnTextModelConfig
    data: LabelledTextConfig = LabelledTextConfig()
    metric: TextMetricConfig = TextMetricConfig()


class BertExperiment(TextExperiment):
    model: BertClassifierConfig = BertClassifierConfig()  # type: ignore[assignment]  # it has no `args`

    @model_validator(mode="after")
    def _check_length(self) -> "BertExperiment":
        self.model.check_length(self.data.max_length)
        return self


class XLNetExperiment(TextExperiment):
    model: XLNetClassifierConfig = XLNetClassifierConfig()  # type: ignore[assignment]
