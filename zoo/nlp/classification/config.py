"""The settings of text classification."""

from pydantic import Field, PositiveInt, model_validator

from readers.labelled_text import LabelledTextConfig
from readers.settings import Config, PathText
from zoo.experiment import Experiment, ModelConfig, NetworkConfig
from zoo.nlp.encoders.config import BertConfig, XLNetConfig


class TextModelConfig(ModelConfig):
    num_classes: PositiveInt | None = Field(None, description="1 is a number to predict. Unset: from the data.")


class OwnTextModelConfig(NetworkConfig, TextModelConfig):
    pass


class BertClassifierConfig(BertConfig, TextModelConfig):
    pass


class XLNetClassifierConfig(XLNetConfig, TextModelConfig):
    pass


class TextMetricConfig(Config):
    positive_class: PathText | None = Field(None, description="Of two classes, whose F1 is `f1`. Unset: the second.")


class TextExperiment(Experiment):
    model: OwnTextModelConfig
    data: LabelledTextConfig = LabelledTextConfig()
    metric: TextMetricConfig = TextMetricConfig()


class BertExperiment(TextExperiment):
    model: BertClassifierConfig = BertClassifierConfig()  # type: ignore[assignment]  # it has no `args`

    @model_validator(mode="after")
    def _has_the_positions(self) -> "BertExperiment":
        self.model.check_length(self.data.max_length)
        return self


class XLNetExperiment(TextExperiment):
    model: XLNetClassifierConfig = XLNetClassifierConfig()  # type: ignore[assignment]
