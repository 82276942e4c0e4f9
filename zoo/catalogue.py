"""The shipped configs with their sizes and weights, for `zoo list`. A test compares the sizes with the models."""

from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from zoo.errors import ConfigError
from zoo.results import Score, load_results

OFFICIAL = ("official", "official-backbone")  # the trained model of a recipe, and what its training started from
_PADDLEDET = "paddledet.bj.bcebos.com"
_results = cache(load_results)


@dataclass(frozen=True)
class Weights:
    name: str  # as `model.pretrained` takes it
    maker: str
    address: str  # a URL, or a name on the Hugging Face hub
    opened: bool = False  # this file itself was tested; otherwise only random weights in its format were


@dataclass(frozen=True)
class Entry:
    name: str
    task: str
    parameters: int  # for the task's reference data, which `estimate` uses too

    @property
    def published(self) -> list[Score]:
        return [score for record in _results().published if record.config == self.name for score in record.scores]

    @property
    def measured(self) -> list[Score]:
        return [score for record in _results().measured if record.config == self.name for score in record.scores]

    @property
    def is_reproduced(self) -> bool:
        """Whether the unchanged recipe came within 1% of a published score, on the same data and split."""
        return any(
            (ours.metric, ours.data, ours.split, ours.variant) == (theirs.metric, theirs.data, theirs.split, "")
            and abs(ours.value / theirs.value - 1) < 0.01
            for ours in self.measured
            for theirs in self.published
        )

    @property
    def weights(self) -> tuple[Weights, ...]:
        return _WEIGHTS.get(self.name, ())

    def to_json(self) -> dict[str, Any]:
        return {
            **asdict(self),
            "published": list(map(asdict, self.published)),
            "measured": list(map(asdict, self.measured)),
            "reproduced": self.is_reproduced,
            "weights": list(map(asdict, self.weights)),
        }


CATALOGUE = (
    Entry("resnet18", "classification", 11_689_512),
    Entry("resnet50", "classification", 25_557_032),
    Entry("resnet50_vd", "classification", 25_576_264),
    Entry("resnet101", "classification", 44_549_160),
    Entry("se_resnext50", "classification", 27_559_896),
    Entry("se_resnext101", "classification", 48_955_416),
    Entry("se_resnext152", "classification", 121_737_048),
    Entry("mobilenet_v1", "classification", 4_231_976),
    Entry("vgg11", "classification", 132_863_336),
    Entry("vgg11_bn", "classification", 132_868_840),
    Entry("vgg13", "classification", 133_047_848),
    Entry("vgg13_bn", "classification", 133_053_736),
    Entry("vgg16", "classification", 138_357_544),
    Entry("vgg16_bn", "classification", 138_365_992),
    Entry("vgg19", "classification", 143_667_240),
    Entry("vgg19_bn", "classification", 143_678_248),
    Entry("small/resnet18_finetune", "classification", 11_689_512),
    Entry("small/resnet50_finetune", "classification", 25_557_032),
    Entry("small/se_resnext50", "classification", 27_559_896),
    Entry("deeplabv3p", "segmentation", 41_054_899),
    Entry("deeplabv3p_resnet50", "segmentation", 26_723_395),
    Entry("deeplabv3p_resnet50_voc", "segmentation", 26_723_395),
    Entry("deeplabv3p_resnet101", "segmentation", 45_715_523),
    Entry("deeplabv3p_resnet101_voc", "segmentation", 45_715_523),
    Entry("small/deeplabv3p", "segmentation", 12_338_115),
    Entry("faster_rcnn", "detection", 41_753_056),
    Entry("mask_rcnn", "detection", 44_396_336),
    Entry("mask_rcnn_x101", "detection", 102_313_808),
    Entry("cascade_rcnn", "detection", 69_394_766),
    Entry("cascade_mask_rcnn", "detection", 72_038_046),
    Entry("retinanet", "detection", 33_839_924),
    Entry("small/faster_rcnn", "detection", 12_395_744),
    Entry("small/cascade_rcnn", "detection", 14_095_950),
    Entry("small/retinanet", "detection", 12_002_868),
    Entry("small/mask_rcnn", "detection", 20_590_256),
    Entry("cyclegan", "image_translation", 28_285_832),
    Entry("cyclegan_bench", "image_translation", 11_237_640),
    Entry("stargan", "image_translation", 53_192_576),
    Entry("stargan_bench", "image_translation", 53_188_544),
    Entry("stgan", "image_translation", 119_717_761),
    Entry("stgan_bench", "image_translation", 119_715_777),
    Entry("small/cyclegan", "image_translation", 1_933_512),
    Entry("small/stargan", "image_translation", 1_883_288),
    Entry("small/stgan", "image_translation", 2_327_677),
    Entry("ctcn", "localisation", 318_021_421),
    Entry("ctcn_i3d", "localisation", 119_916_461),
    Entry("ctcn_thumos", "localisation", 212_846_637),
    Entry("bmn", "localisation", 2_782_980),
    Entry("small/bmn", "localisation", 148_749),
    Entry("small/ctcn", "localisation", 1_737_457),
    Entry("lstm_ptb", "language", 4_653_200),
    Entry("lstm_ptb_large", "language", 66_034_000),
    Entry("lstm_ptb_medium", "language", 19_780_400),
    Entry("lstm_series", "series", 20_935),
    Entry("transformer_base", "translation", 61_399_040),
    Entry("transformer_big", "translation", 210_878_464),
    Entry("seq2seq", "translation", 26_927_616),
    Entry("small/transformer", "translation", 1_892_608),
    Entry("small/seq2seq", "translation", 3_045_376),
    Entry("pyramid_dnn", "matching", 384_131_584),
    Entry("small/pyramid_dnn", "matching", 33_731_584),
    Entry("bert", "text_classification", 109_483_778),
    Entry("ernie", "text_classification", 99_867_650),
    Entry("xlnet", "text_classification", 117_309_698),
    Entry("small/bert", "text_classification", 22_713_986),
    Entry("bert_pretrain", "pretraining", 110_106_428),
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
