"""The built-in tasks, and how `task` in a config becomes a class."""

from readers.errors import nearest
from readers.settings import IMPORT_PATH
from zoo.errors import ConfigError
from zoo.runtime.imports import import_class
from zoo.task import AnyTask, Task

TASKS = {
    "classification": "zoo.cv.classification.task:Classification",
    "detection": "zoo.cv.detection.task:Detection",
    "image_translation": "zoo.cv.image_translation.task:ImageTranslation",
    "language": "zoo.nlp.language.task:LanguageModelling",
    "localisation": "zoo.video.localisation.task:Localisation",
    "matching": "zoo.nlp.matching.task:Matching",
    "pretraining": "zoo.nlp.pretraining.task:Pretraining",
    "segmentation": "zoo.cv.segmentation.task:Segmentation",
    "series": "zoo.series.task:Forecasting",
    "text_classification": "zoo.nlp.classification.task:TextClassification",
    "translation": "zoo.nlp.translation.task:Translation",
}
# By task and `model.name`: the PyTorch reference implementations in benchmarks/twins. Only `benchmark` imports them.
TWINS: dict[tuple[str, str | None], str] = {
    ("classification", "backbone"): "classifier:Classifier",
    ("classification", "resnet"): "classifier:Classifier",
    ("classification", "se_resnext"): "classifier:Classifier",
    ("classification", "vgg"): "classifier:Classifier",
    ("detection", "cascade_rcnn"): "cascade:CascadeDetector",
    ("detection", "mask_rcnn"): "mask_rcnn:Detector",
    ("detection", "retinanet"): "retinanet:DenseDetector",
    ("image_translation", "cyclegan"): "cyclegan:CycleTranslator",
    ("image_translation", "stargan"): "attribute_gans:StarEditor",
    ("image_translation", "stgan"): "attribute_gans:SelectiveEditor",
    ("language", "lstm"): "lstm:TokenPredictor",
    ("localisation", "bmn"): "bmn:Proposer",
    ("localisation", "ctcn"): "ctcn:Localiser",
    ("matching", "pyramid_dnn"): "pyramid_dnn:Matcher",
    ("pretraining", "bert"): "bert_pretraining:Pretrainer",
    ("segmentation", "deeplabv3p"): "deeplab:Segmenter",
    ("series", "lstm"): "lstm:SeriesPredictor",
    ("text_classification", "bert"): "bert:TextClassifier",
    ("text_classification", "xlnet"): "xlnet:XLNetClassifier",
    ("translation", "seq2seq"): "seq2seq:RecurrentTranslator",
    ("translation", "transformer"): "transformer:Translator",
}


def task_type(name: str) -> type[AnyTask]:
    if name not in TASKS and not IMPORT_PATH.fullmatch(name):
        guess = nearest(name, TASKS)
        hint = f"did you mean {guess}?" if guess else f"choose {', '.join(TASKS)}, or your own package.module:Class."
        raise ConfigError(f"task: {name!r} is unknown; {hint}")
    return import_class(TASKS.get(name, name), Task, "task")  # type: ignore[type-abstract]
