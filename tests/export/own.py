"""Tasks and a classifier from outside the package, some of which no export can be right for."""

import numpy as np
import paddle
from paddle import nn

from tests.engine.toy import Toy
from zoo.runtime.upload import to_tensor
from zoo.task import Inputs


class Flat(nn.Layer):
    def __init__(self, num_classes):
        super().__init__()
        self.out = nn.Linear(3 * 32 * 32, num_classes)

    def forward(self, images):
        return self.out(images.reshape([images.shape[0], -1]))


class Awkward(nn.Layer):
    """Of layers that paddle2onnx gets wrong by itself. The small scale makes GroupNorm's epsilon count."""

    def __init__(self, num_classes):
        super().__init__()
        layers = (nn.GroupNorm(1, 3), nn.Upsample(scale_factor=2), nn.LeakyReLU(0.3), nn.AdaptiveAvgPool2D([3, 7]))
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(63, num_classes))

    def forward(self, images):
        return self.layers(0.003 * images)


class Regions(Toy):
    """Pools a region from each sample's own map. paddle2onnx reads them all from the first sample's.

    It predicts a sample at a time, as Mask R-CNN does, and at that size the conversion is right.
    """

    def predict(self, model, inputs):
        rows = [Inputs({"x": row[None]}, to_tensor) for row in inputs.host["x"]]
        return [Toy.predict(self, model, row)[0] for row in rows]

    def infer(self, model, inputs):
        maps = model[0](inputs["x"]).reshape([-1, 4, 8, 8])
        ones = paddle.ones_like(inputs["x"])
        boxes = ones * paddle.assign(np.array([1, 1, 6, 6], np.float32))
        pooled = paddle.vision.ops.roi_align(maps, boxes, ones[:, 0].astype("int32"), 8, sampling_ratio=2, aligned=True)
        return {"y": model[1](pooled.reshape([-1, 256]))}


class Suppresses(Toy):
    def infer(self, model, inputs):
        return {"y": model(inputs["x"]) + 0 * paddle.vision.ops.nms(inputs["x"]).astype("float32").sum()}


class CountsRows(Toy):
    """A graph has the example's count built in, which is right only for batches of two."""

    def infer(self, model, inputs):
        return {"y": model(inputs["x"]) * len(inputs.host["y"])}


class StartsFromOne(Toy):
    def infer(self, model, inputs):
        inputs.carry["y"] = model(inputs["x"]) + inputs.carry.get("y", 1)
        return {"y": inputs.carry["y"]}


class ReadsValues(Toy):
    def infer(self, model, inputs):
        return {"y": model(paddle.to_tensor(np.sort(inputs["x"].numpy())))}


class Bypasses(Toy):
    def predict(self, model, inputs):
        return [{"y": row} for row in model(inputs["x"]).numpy()]
