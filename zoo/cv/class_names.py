"""The classes of the public benchmarks, for weights whose files do not name them."""

from functools import cache
from importlib.resources import files

# By category id. COCO left the other ids up to 90 unused.
_COCO_RUNS = {
    1: "person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant",
    13: "stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe",
    27: "backpack, umbrella",
    31: "handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, "
    "skateboard, surfboard, tennis racket, bottle",
    46: "wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, "
    "donut, cake, chair, couch, potted plant, bed",
    67: "dining table",
    70: "toilet",
    72: "tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator",
    84: "book, clock, vase, scissors, teddy bear, hair drier, toothbrush",
}
COCO = {number: name for first, run in _COCO_RUNS.items() for number, name in enumerate(run.split(", "), first)}
# torchvision has an output for every id.
COCO_BY_ID = {number: COCO.get(number, f"unused (id {number})") for number in range(1, max(COCO) + 1)}


@cache
def imagenet() -> dict[str, str]:
    """The names of ILSVRC 2012's 1,000 classes by WordNet id, in order. They are WordNet's (Princeton University)."""
    lines = files("zoo.cv").joinpath("imagenet_classes.txt").read_text(encoding="utf-8").splitlines()
    return {line[:9]: line[10:] for line in lines}
