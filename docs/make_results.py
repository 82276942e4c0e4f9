"""The tables of scores, from zoo/results.json: one block for each task's page, and one for each README."""

import re
from collections.abc import Iterable, Sequence

from zoo.catalogue import CATALOGUE, Entry
from zoo.results import Measured, Score, load_results

ENTRIES = {entry.name: entry for entry in CATALOGUE}
RESULTS = load_results()
# The page, and the name in English and in Chinese.
TASKS = {
    "classification": ("classification", "Image classification", "图像分类"),
    "segmentation": ("segmentation", "Semantic segmentation", "语义分割"),
    "detection": ("detection", "Detection", "目标检测"),
    "image_translation": ("image-translation", "Image translation", "图像转换"),
    "localisation": ("action-localisation", "Action localisation", "时序动作定位"),
    "language": ("language-models", "Language modelling", "语言模型"),
    "series": ("time-series", "Forecasting", "时间序列预测"),
    "translation": ("translation", "Translation", "机器翻译"),
    "text_classification": ("text-classification", "Text classification", "文本分类"),
    "pretraining": ("pretraining", "Pretraining", "预训练"),
    "matching": ("matching", "Text matching", "文本匹配"),
}
# Each model's full config, and the config with which our score was measured.
MODELS = {
    "VGG": ("vgg16", "vgg16"),
    "ResNet": ("resnet50_vd", "small/resnet50_finetune"),
    "SE-ResNeXt": ("se_resnext50", "small/se_resnext50"),
    "MobileNetV1": ("mobilenet_v1", "mobilenet_v1"),
    "DeepLabv3+": ("deeplabv3p_resnet50", "small/deeplabv3p"),
    "RetinaNet": ("retinanet", "small/retinanet"),
    "Faster R-CNN": ("faster_rcnn", "small/faster_rcnn"),
    "Cascade R-CNN": ("cascade_rcnn", "small/cascade_rcnn"),
    "Mask R-CNN": ("mask_rcnn", "small/mask_rcnn"),
    "CycleGAN": ("cyclegan", "small/cyclegan"),
    "StarGAN": ("stargan", "small/stargan"),
    "STGAN": ("stgan", "small/stgan"),
    "C-TCN": ("ctcn", "small/ctcn"),
    "BMN": ("bmn", "small/bmn"),
    "LSTM": ("lstm_ptb", "lstm_ptb"),
    "LSTM forecaster": ("lstm_series", "lstm_series"),
    "Transformer": ("transformer_base", "small/transformer"),
    "Attention seq2seq": ("seq2seq", "small/seq2seq"),
    "BERT": ("bert", "bert"),
    "ERNIE": ("ernie", "ernie"),
    "XLNet": ("xlnet", "xlnet"),
    "BERT, masked LM": ("bert_pretrain", "bert_pretrain"),
    "PyramidDNN": ("pyramid_dnn", "small/pyramid_dnn"),
}
HEADS = {
    False: ("Model", "Task", "Weights", "Published score", "Our score"),
    True: ("模型", "任务", "预训练权重", "公开成绩", "本项目实测"),
}


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) + "\n"


def _cell(scores: Sequence[Score]) -> str:
    return "<br>".join(f"{score.metric}: **{score.number()}**" for score in scores)


def _data(score: Score) -> str:
    return f"{score.data}, {score.split}"


def _name(record: Measured) -> str:
    variant = record.scores[0].variant
    return f"`{record.config}` ({variant})" if variant else f"`{record.config}`"


def _published_rows(entry: Entry) -> list[list[str]]:
    records = [record for record in RESULTS.published if record.config == entry.name]
    cells = [[_data(record.scores[0]), _cell(record.scores), record.source] for record in records] or [["", "", ""]]
    return [[f"`{entry.name}`", f"{entry.parameters:,}", *row] for row in cells]


def _hardware(records: Sequence[Measured]) -> str:
    names: dict[str, list[str]] = {}
    for record in records:
        names.setdefault(record.hardware, []).append(_name(record))
    if len(names) == 1:
        return f"Hardware: {records[0].hardware}.\n"
    return "".join(f"- Hardware for {', '.join(found)}: {hardware}.\n" for hardware, found in names.items())


def _measured(records: Sequence[Measured]) -> list[str]:
    rows = [
        [
            _name(record),
            _data(record.scores[0]),
            _cell(record.scores),
            ", ".join(map(str, record.scores[0].seeds)),
            f"{record.cpu_minutes:g}",
            record.commit,
        ]
        for record in records
    ]
    commands = ["\n".join(record.commands).replace("SEED", "0") for record in records]
    datasets = dict.fromkeys(record.scores[0].data for record in records)
    return [
        "These scores were measured with paddle-zoo. [Results](../reference/results.md) gives the method.\n",
        table(["Config", "Data and split", "Score", "Seeds", "CPU minutes", "Commit"], rows),
        _hardware(records),
        "These commands repeat seed 0 of each row. `RUN` is a new folder.\n",
        "```bash\n" + "\n\n".join(commands) + "\n```\n",
        "".join(f"- **{name}.** {RESULTS.datasets[name]}\n" for name in datasets),
    ]


def task_block(task: str) -> str:
    entries = [entry for entry in CATALOGUE if entry.task == task]
    records = [record for record in RESULTS.measured if ENTRIES[record.config].task == task]
    blocks = _measured(records) if records else []
    rows = [row for entry in entries for row in _published_rows(entry)]
    if any(entry.published for entry in entries):
        blocks.append("These are all the task's configs. Their scores are quoted from the sources named.\n")
        blocks.append(table(["Config", "Parameters", "Data and split", "Published score", "Source"], rows))
    else:
        blocks.append("These are all the task's configs. None has a published score.\n")
        blocks.append(table(["Config", "Parameters"], [row[:2] for row in rows]))
    return "\n".join(blocks)


def _headline(config: str, scores: Sequence[Score]) -> str:
    if not scores:
        return ""
    score = scores[0]
    variant = f", {score.variant}" if score.variant else ""
    return f"**{score.number()}** {score.metric}<br>{score.data} {score.split}; `{config}`{variant}"


def readme_block(is_chinese: bool) -> str:
    rows = []
    for model, (full, ours) in MODELS.items():
        entry = ENTRIES[full]
        page, english, chinese = TASKS[entry.task]
        task = f"[{chinese if is_chinese else english}](docs/tasks/{page}.md)"
        family = re.split(r"\d", full)[0]  # all depths of VGG, for example
        weights = [one for other in CATALOGUE if other.name.startswith(family) for one in other.weights]
        libraries = ", ".join(dict.fromkeys(one.maker for one in weights))
        cells = [libraries, _headline(full, entry.published), _headline(ours, ENTRIES[ours].measured)]
        rows.append([model, task, *(cell or "–" for cell in cells)])
    return table(HEADS[is_chinese], rows)


def blocks() -> dict[str, str]:
    """By the text of the comment that opens each."""
    found = {f"results: {task}": task_block(task) for task in TASKS}
    return found | {"models: en": readme_block(False), "models: zh": readme_block(True)}
