"""The shipped configs with their sizes, scores and weights, for `zoo list`. Tests hold it to the models."""

from dataclasses import asdict, dataclass
from typing import Any

from zoo.errors import ConfigError

OFFICIAL = ("official", "official-backbone")  # the trained model of a recipe, and what its training started from
_PADDLEDET = "paddledet.bj.bcebos.com"


@dataclass(frozen=True)
class Score:
    name: str
    value: float  # on the scale on which `train` prints it
    data: str


@dataclass(frozen=True)
class Weights:
    name: str  # as `model.pretrained` takes it
    maker: str
    address: str  # a URL, or a name on the Hugging Face hub
    opened: bool = False  # this very file was loaded and checked. Otherwise only one that its maker's code saved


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

    @property
    def weights(self) -> tuple[Weights, ...]:
        return _WEIGHTS.get(self.name, ())

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "reproduced": self.is_reproduced, "weights": list(map(asdict, self.weights))}


CATALOGUE = (
    Entry("resnet18", "classification", 11_689_512),
    Entry("resnet50", "classification", 25_557_032),
    Entry("resnet50_vd", "classification", 25_576_264, (Score("top1", 0.7912, "ImageNet"),)),
    Entry("resnet101", "classification", 44_549_160),
    Entry("se_resnext50", "classification", 27_559_896, (Score("top1", 0.7844, "ImageNet"),)),
    Entry("se_resnext101", "classification", 48_955_416, (Score("top1", 0.7912, "ImageNet"),)),
    Entry("se_resnext152", "classification", 121_737_048),
    Entry("mobilenet_v1", "classification", 4_231_976, (Score("top1", 0.7099, "ImageNet"),)),
    Entry("vgg11", "classification", 132_863_336, (Score("top1", 0.6928, "ImageNet"),)),
    Entry("vgg11_bn", "classification", 132_868_840, (Score("top1", 0.7037, "ImageNet"),)),
    Entry("vgg13", "classification", 133_047_848, (Score("top1", 0.7002, "ImageNet"),)),
    Entry("vgg13_bn", "classification", 133_053_736, (Score("top1", 0.71586, "ImageNet"),)),
    Entry("vgg16", "classification", 138_357_544, (Score("top1", 0.72, "ImageNet"),)),
    Entry("vgg16_bn", "classification", 138_365_992, (Score("top1", 0.7336, "ImageNet"),)),
    Entry("vgg19", "classification", 143_667_240, (Score("top1", 0.7256, "ImageNet"),)),
    Entry("vgg19_bn", "classification", 143_678_248, (Score("top1", 0.74218, "ImageNet"),)),
    Entry("small/resnet18_finetune", "classification", 11_689_512, measured=(Score("top1", 0.908, "Flowers"),)),
    Entry("small/resnet50_finetune", "classification", 25_557_032, measured=(Score("top1", 0.94, "Flowers"),)),
    Entry("small/se_resnext50", "classification", 27_559_896, measured=(Score("top1", 0.71, "Flowers"),)),
    Entry("deeplabv3p", "segmentation", 41_054_899, (Score("miou", 0.7881, "Cityscapes"),)),
    Entry("deeplabv3p_resnet50", "segmentation", 26_723_395, (Score("miou", 0.8036, "Cityscapes"),)),
    Entry("deeplabv3p_resnet50_voc", "segmentation", 26_723_395, (Score("miou", 0.8066, "VOC 2012 + SBD"),)),
    Entry("deeplabv3p_resnet101", "segmentation", 45_715_523, (Score("miou", 0.811, "Cityscapes"),)),
    Entry("deeplabv3p_resnet101_voc", "segmentation", 45_715_523, (Score("miou", 0.806, "VOC 2012 + SBD"),)),
    Entry("small/deeplabv3p", "segmentation", 12_338_115, measured=(Score("miou", 0.608, "CamVid"),)),
    Entry("faster_rcnn", "detection", 41_753_056),
    Entry("mask_rcnn", "detection", 44_396_336, (Score("mask_ap", 0.356, "COCO"), Score("box_ap", 0.392, "COCO"))),
    Entry("mask_rcnn_x101", "detection", 102_313_808, (Score("mask_ap", 0.395, "COCO"), Score("box_ap", 0.44, "COCO"))),
    Entry("cascade_rcnn", "detection", 69_394_766, (Score("box_ap", 0.411, "COCO"),)),
    Entry(
        "cascade_mask_rcnn", "detection", 72_038_046, (Score("mask_ap", 0.363, "COCO"), Score("box_ap", 0.418, "COCO"))
    ),
    Entry("retinanet", "detection", 33_839_924, (Score("box_ap", 0.375, "COCO"),)),
    Entry("small/faster_rcnn", "detection", 12_395_744, measured=(Score("box_ap50", 0.919, "BCCD"),)),
    Entry("small/cascade_rcnn", "detection", 14_095_950, measured=(Score("box_ap50", 0.916, "BCCD"),)),
    Entry("small/retinanet", "detection", 12_002_868, measured=(Score("box_ap50", 0.889, "BCCD"),)),
    Entry("small/mask_rcnn", "detection", 20_590_256, measured=(Score("mask_ap50", 0.226, "facades"),)),
    Entry("cyclegan", "image_translation", 28_285_832, (Score("fid", 62.1, "horse2zebra, to zebra"),)),
    Entry("cyclegan_bench", "image_translation", 11_237_640),
    Entry("stargan", "image_translation", 53_192_576),
    Entry("stargan_bench", "image_translation", 53_188_544),
    Entry("stgan", "image_translation", 119_717_761, (Score("ssim", 0.948, "CelebA"),)),
    Entry("stgan_bench", "image_translation", 119_715_777),
    Entry("small/cyclegan", "image_translation", 1_933_512, measured=(Score("agreement", 0.99, "Cartoon Set"),)),
    Entry("small/stargan", "image_translation", 1_883_288, measured=(Score("agreement", 0.925, "Cartoon Set"),)),
    Entry("small/stgan", "image_translation", 2_327_677, measured=(Score("agreement", 0.9, "Cartoon Set"),)),
    Entry("ctcn", "localisation", 318_021_421, (Score("map", 0.31, "ActivityNet 1.3"),)),
    Entry("ctcn_i3d", "localisation", 119_916_461),
    Entry("ctcn_thumos", "localisation", 212_846_637, (Score("map50", 0.521, "THUMOS14"),)),
    Entry("bmn", "localisation", 2_782_980, (Score("auc", 0.6719, "ActivityNet 1.3"),)),
    Entry(
        "small/bmn", "localisation", 148_749, measured=(Score("map", 0.474, "50 Salads"), Score("map", 0.699, "HAPT"))
    ),
    Entry(
        "small/ctcn",
        "localisation",
        1_737_457,
        measured=(Score("map", 0.549, "50 Salads"), Score("map", 0.881, "HAPT")),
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
    Entry("pyramid_dnn", "matching", 384_131_584),
    Entry("small/pyramid_dnn", "matching", 33_731_584, measured=(Score("mrr", 0.883, "MRPC"),)),
    Entry(
        "bert",
        "text_classification",
        109_483_778,
        (Score("accuracy", 0.93, "SST-2"),),
        (Score("accuracy", 0.9197, "SST-2, one epoch"),),
    ),
    Entry("ernie", "text_classification", 99_867_650, (Score("accuracy", 0.952, "ChnSentiCorp"),)),
    Entry("xlnet", "text_classification", 117_309_698, (Score("accuracy", 0.9427, "SST-2"),)),
    Entry("bert_pretrain", "pretraining", 110_106_428),
    Entry("small/bert", "text_classification", 22_713_986, measured=(Score("accuracy", 0.905, "SST-2"),)),
    Entry("seq2seq", "translation", 26_927_616, (Score("bleu", 25.2, "IWSLT15 tst2013"),)),
    Entry("small/seq2seq", "translation", 3_045_376, measured=(Score("bleu", 37.6, "Multi30k"),)),
)


def _paddleclas(name: str, folder: str = "legendary_models/") -> Weights:
    address = f"https://paddle-imagenet-models-name.bj.bcebos.com/dygraph/{folder}{name}_pretrained.pdparams"
    return Weights("official", "PaddleClas", address)


def _torchvision(file: str, name: str = "official") -> Weights:
    address = f"https://download.pytorch.org/models/{file}.pth"
    return Weights(name or address, "torchvision", address)


def _paddleseg(model: str, backbone: str) -> tuple[Weights, ...]:
    return (
        Weights("official", "PaddleSeg", f"https://bj.bcebos.com/paddleseg/dygraph/{model}/model.pdparams"),
        Weights("official-backbone", "PaddleSeg", f"https://bj.bcebos.com/paddleseg/dygraph/{backbone}.tar.gz"),
    )


def _paddledetection(model: str, backbone: str = "ResNet50_cos", host: str = _PADDLEDET) -> tuple[Weights, ...]:
    start = f"https://{_PADDLEDET}/models/pretrained/{backbone}_pretrained.pdparams"
    return (
        Weights("official", "PaddleDetection", f"https://{host}/models/{model}.pdparams"),
        Weights("official-backbone", "PaddleDetection", start),
    )


def _on_the_hub(name: str, maker: str) -> Weights:
    return Weights(name, maker, name, opened=True)


_TIMM_18 = _on_the_hub("timm/resnet18.a1_in1k", "timm")
_TIMM_50 = (_on_the_hub("timm/resnet50.a1_in1k", "timm"), _on_the_hub("timm/resnet50.tv_in1k", "timm"))
_SSLD_50 = "resnet50_vd_ssld_v2"
_SSLD_101 = "resnet101_vd_ssld"
_PADDLENLP = "https://bj.bcebos.com/paddlenlp/models/transformers/"
_BERT = Weights("official", "PaddleNLP", f"{_PADDLENLP}bert-base-uncased.pdparams")
_ERNIE = Weights("official", "PaddleNLP", f"{_PADDLENLP}ernie/ernie_v1_chn_base.pdparams")
_XLNET = Weights("official", "PaddleNLP", f"{_PADDLENLP}xlnet/xlnet-base-cased.pdparams")
_VOCABULARIES = {
    _BERT.address: "https://bj.bcebos.com/paddle-hapi/models/bert/bert-base-uncased-vocab.txt",
    _ERNIE.address: f"{_PADDLENLP}ernie/vocab.txt",
    _XLNET.address: f"{_PADDLENLP}xlnet/xlnet-base-cased-spiece.model",
}
_WEIGHTS = {
    "resnet18": (_paddleclas("ResNet18"), _TIMM_18),
    "resnet50": (_paddleclas("ResNet50"), *_TIMM_50, _on_the_hub("microsoft/resnet-50", "transformers")),
    "resnet50_vd": (_paddleclas("ResNet50_vd"),),
    "resnet101": (_paddleclas("ResNet101"),),
    "se_resnext50": (_paddleclas("SE_ResNeXt50_32x4d", ""),),
    "se_resnext101": (_paddleclas("SE_ResNeXt101_32x4d", ""),),
    "mobilenet_v1": (_paddleclas("MobileNetV1"),),
    **{f"vgg{depth}": (_paddleclas(f"VGG{depth}"),) for depth in (11, 13, 16, 19)},
    "vgg11_bn": (_torchvision("vgg11_bn-6002323d"),),
    "vgg13_bn": (_torchvision("vgg13_bn-abd245e5"),),
    "vgg16_bn": (_torchvision("vgg16_bn-6c64b313"),),
    "vgg19_bn": (_torchvision("vgg19_bn-c79401a0"),),
    "deeplabv3p_resnet50": _paddleseg("cityscapes/deeplabv3p_resnet50_os8_cityscapes_1024x512_80k", _SSLD_50),
    "deeplabv3p_resnet50_voc": _paddleseg("pascal_voc12/deeplabv3p_resnet50_os8_voc12aug_512x512_40k", _SSLD_50),
    "deeplabv3p_resnet101": _paddleseg("cityscapes/deeplabv3p_resnet101_os8_cityscapes_1024x512_80k", _SSLD_101),
    "deeplabv3p_resnet101_voc": _paddleseg("pascal_voc12/deeplabv3p_resnet101_os8_voc12aug_512x512_40k", _SSLD_101),
    "faster_rcnn": (
        *_paddledetection("faster_rcnn_r50_fpn_1x_coco"),
        _torchvision("fasterrcnn_resnet50_fpn_coco-258fb6c6", name=""),
    ),
    "mask_rcnn": (
        *_paddledetection("mask_rcnn_r50_fpn_1x_coco"),
        _torchvision("maskrcnn_resnet50_fpn_coco-bf2d0c1e", name=""),
    ),
    "mask_rcnn_x101": _paddledetection("mask_rcnn_x101_vd_64x4d_fpn_1x_coco", "ResNeXt101_vd_64x4d"),
    "cascade_rcnn": _paddledetection("cascade_rcnn_r50_fpn_1x_coco"),
    "cascade_mask_rcnn": _paddledetection("cascade_mask_rcnn_r50_fpn_1x_coco"),
    "retinanet": (
        *_paddledetection("retinanet_r50_fpn_1x_coco", host="bj.bcebos.com/v1/paddledet"),
        _torchvision("retinanet_resnet50_fpn_coco-eeacb38b", name=""),
        _torchvision("retinanet_resnet50_fpn_v2_coco-5905b1c5", name=""),
    ),
    "ctcn": (Weights("official", "PaddleVideo", "https://paddlemodels.bj.bcebos.com/video_detection/CTCN.pdparams"),),
    "bmn": (Weights("official", "PaddleVideo", "https://videotag.bj.bcebos.com/PaddleVideo/BMN/BMN.pdparams"),),
    "bert": (_BERT, _on_the_hub("google-bert/bert-base-uncased", "transformers")),
    "bert_pretrain": (_BERT, _on_the_hub("google-bert/bert-base-uncased", "transformers")),
    "ernie": (_ERNIE,),
    "xlnet": (_XLNET,),
}


def official_vocabulary(address: str) -> str | None:
    """Where the vocabulary of official weights is published."""
    return _VOCABULARIES.get(address)


def official_weights(recipe: str | None, name: str) -> str:
    """The address of a shipped config's `official` or `official-backbone`."""
    for weights in _WEIGHTS.get(recipe or "", ()):
        if weights.name == name:
            return weights.address
    which = f"the config {recipe} has none" if recipe else "this config has no shipped one as its `base`"
    raise ConfigError(f"`{name}` names a shipped config's published weights, but {which}; see `zoo list --weights`.")
