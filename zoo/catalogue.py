"""The shipped configs with their sizes and scores, for `zoo list`. Tests hold it to the models and to the manual."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Score:
    name: str
    value: float  # on the scale on which `train` prints it
    data: str


@dataclass(frozen=True)
class Entry:
    name: str
    task: str
    parameters: int  # for the task's reference data, which `estimate` uses too
    published: tuple[Score, ...] = ()
    measured: tuple[Score, ...] = ()  # with this code

    @property
    def is_reproduced(self) -> bool:
        """Whether it was trained on the data of its published score, and came within 1% of it."""
        return any(
            (ours.name, ours.data) == (theirs.name, theirs.data) and abs(ours.value / theirs.value - 1) < 0.01
            for ours in self.measured
            for theirs in self.published
        )

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "reproduced": self.is_reproduced}


CATALOGUE = (
    Entry("resnet18", "classification", 11_689_512),
    Entry("resnet50", "classification", 25_557_032),
    Entry("resnet101", "classification", 44_549_160),
    Entry("se_resnext50", "classification", 27_559_896, (Score("top1", 0.7844, "ImageNet"),)),
    Entry("se_resnext101", "classification", 48_955_416, (Score("top1", 0.7912, "ImageNet"),)),
    Entry("se_resnext152", "classification", 121_737_048),
    Entry("vgg11", "classification", 132_863_336, (Score("top1", 0.6928, "ImageNet"),)),
    Entry("vgg11_bn", "classification", 132_868_840, (Score("top1", 0.7037, "ImageNet"),)),
    Entry("vgg13", "classification", 133_047_848, (Score("top1", 0.7002, "ImageNet"),)),
    Entry("vgg13_bn", "classification", 133_053_736, (Score("top1", 0.71586, "ImageNet"),)),
    Entry("vgg16", "classification", 138_357_544, (Score("top1", 0.72, "ImageNet"),)),
    Entry("vgg16_bn", "classification", 138_365_992, (Score("top1", 0.7336, "ImageNet"),)),
    Entry("vgg19", "classification", 143_667_240, (Score("top1", 0.7256, "ImageNet"),)),
    Entry("vgg19_bn", "classification", 143_678_248, (Score("top1", 0.74218, "ImageNet"),)),
    Entry("small/resnet18_finetune", "classification", 11_689_512, measured=(Score("top1", 0.898, "Flowers"),)),
    Entry("small/se_resnext50", "classification", 27_559_896, measured=(Score("top1", 0.71, "Flowers"),)),
    Entry("deeplabv3p", "segmentation", 41_054_899, (Score("miou", 0.7881, "Cityscapes"),)),
    Entry("deeplabv3p_resnet50", "segmentation", 26_723_395, (Score("miou", 0.8036, "Cityscapes"),)),
    Entry("deeplabv3p_resnet50_voc", "segmentation", 26_723_395, (Score("miou", 0.8066, "VOC 2012 + SBD"),)),
    Entry("deeplabv3p_resnet101", "segmentation", 45_715_523, (Score("miou", 0.811, "Cityscapes"),)),
    Entry("deeplabv3p_resnet101_voc", "segmentation", 45_715_523, (Score("miou", 0.806, "VOC 2012 + SBD"),)),
    Entry("small/deeplabv3p", "segmentation", 12_338_115, measured=(Score("miou", 0.608, "CamVid"),)),
    Entry("faster_rcnn", "detection", 41_753_056),
    Entry("mask_rcnn", "detection", 44_396_336, (Score("mask_ap", 0.356, "COCO"), Score("box_ap", 0.392, "COCO"))),
    Entry("small/mask_rcnn", "detection", 20_590_256, measured=(Score("mask_ap50", 0.226, "facades"),)),
    Entry("ctcn", "localisation", 318_021_421, (Score("map", 0.31, "ActivityNet 1.3"),)),
    Entry("ctcn_i3d", "localisation", 119_916_461),
    Entry(
        "small/ctcn",
        "localisation",
        1_737_457,
        measured=(Score("map", 0.543, "50 Salads"), Score("map", 0.871, "HAPT")),
    ),
    Entry(
        "lstm_ptb",
        "language",
        4_653_200,
        (Score("perplexity", 112.6, "Penn Treebank"),),
        measured=(Score("perplexity", 113.1, "Penn Treebank"),),
    ),
    Entry("lstm_ptb_large", "language", 66_034_000, (Score("perplexity", 78.1, "Penn Treebank"),)),
    Entry("lstm_ptb_medium", "language", 19_780_400, (Score("perplexity", 83.7, "Penn Treebank"),)),
    Entry(
        "lstm_series", "series", 20_935, measured=(Score("rmse", 3.18, "ETTh1"), Score("rmse", 18.96, "Beijing PM2.5"))
    ),
    Entry("transformer_base", "translation", 61_399_040, (Score("bleu", 26.35, "newstest2014"),)),
    Entry("transformer_big", "translation", 210_878_464, (Score("bleu", 27.07, "newstest2014"),)),
    Entry("small/transformer", "translation", 1_892_608, measured=(Score("bleu", 38.3, "Multi30k"),)),
)
