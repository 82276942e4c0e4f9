"""Our Mask R-CNN against torchvision's, with the same weights: proposals, detections, masks, losses and gradients.

    python -m benchmarks.mask_rcnn_parity [--backbone resnext101_64x4d]

Ours runs in float32 and torchvision's in float64. Sampling is fixed: both take evenly spaced candidates, and the
heads' losses start from the same proposals. torchvision gets one image at a time, since our heads' losses are means
within each image. Exits with status 1 above a tolerance.
"""

import argparse
import sys
from typing import Any
from unittest import mock

import numpy as np

import zoo
from readers.dataset import Batch, take_rows
from readers.detection import masks, sampling
from readers.detection.dataset import collate, training_sample
from readers.detection.truth import Truth
from zoo.config import load_config
from zoo.cv.detection.task import Detection
from zoo.task import Inputs

_LOSSES = {
    "objectness": "loss_objectness",
    "rpn_box": "loss_rpn_box_reg",
    "class": "loss_classifier",
    "box": "loss_box_reg",
    "mask": "loss_mask",
}
TOLERANCES = {
    "proposals, pixels": 0.01,
    "detections' boxes, pixels": 0.01,
    "detections' scores": 1e-4,
    "masks' probabilities": 1e-3,
    **{f"{name} loss, relative": 1e-4 for name in _LOSSES},
    "worst gradient, relative": 1e-2,  # a ReLU may fall on the other side of zero in float32
}
_MATCHING = {
    "loss.smooth_l1_beta": 1 / 9,
    "data.mean": [124 / 255, 116 / 255, 104 / 255],  # so that our padding, which is bytes, is exactly zero
    "data.augment": {"scales": [1.0], "flip": False},
}


def _spaced(candidates: Any, count: int, rng: object = None) -> Any:
    count = min(count, len(candidates))
    return candidates[np.arange(count) * len(candidates) // max(count, 1)]


def _fixed_sampler(count: int, share: float) -> Any:
    import torch

    def sample(matches: list[Any]) -> tuple[list[Any], list[Any]]:
        (labels,) = matches
        positives = _spaced(torch.where(labels >= 1)[0], int(count * share))
        negatives = _spaced(torch.where(labels == 0)[0], count - len(positives))
        first, second = (
            [torch.zeros_like(labels, dtype=torch.uint8).index_fill(0, i, 1)] for i in (positives, negatives)
        )
        return first, second

    return sample


def _example(task: Detection, size: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, Truth]:
    """Noise, with polygons from a twentieth of the image to all of it."""
    shapes = []
    for share in (0.05, 0.1, 0.2, 0.3, 0.6, 1.0):
        corners = np.array([[0, 0.3], [0.6, 0], [1, 0.5], [0.7, 1], [0.5, 0.5], [0.1, 0.9]]) * share
        shapes.append((((corners + rng.random(2) * (1 - share)) * size[::-1]).ravel(),))
    boxes = np.array([masks.extent(shape, *size) for shape in shapes])
    labels = rng.integers(len(task.description.classes), size=len(boxes))
    nothing = np.zeros(len(boxes), bool)
    return rng.integers(256, size=(*size, 3), dtype=np.uint8), Truth(
        0, size, boxes, labels, nothing, nothing, tuple(shapes)
    )


def _lively_twin(task: Detection, image: Any) -> Any:
    """Random weights, scaled so that every layer's output varies: at their first values, all scores would tie."""
    import torch
    from torchvision.ops import FrozenBatchNorm2d, box_iou

    from benchmarks.twins.mask_rcnn import mask_rcnn

    torch.manual_seed(0)
    config = task.config
    hooks = []
    twin = mask_rcnn(config, len(task.description.classes)).double().eval()
    spreads = {twin.rpn.head.bbox_pred: 0.2, twin.roi_heads.box_predictor.cls_score: 2.0}

    def rescale(layer: Any, given: Any, output: Any) -> Any:
        factor = spreads.get(layer, 1.0) / output.std()
        layer.weight.data *= factor
        return output * factor

    for layer in twin.modules():
        if isinstance(layer, FrozenBatchNorm2d):
            for tensor, middle in ((layer.weight, 1), (layer.bias, 0), (layer.running_var, 1), (layer.running_mean, 0)):
                tensor.uniform_(middle - 0.2, middle + 0.2)
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d | torch.nn.Linear):
            hooks.append(layer.register_forward_hook(rescale))
    with torch.no_grad():
        twin([image])
    for hook in hooks:
        hook.remove()
    for name, parameter in twin.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(0, 0.1)
    twin.rpn.box_similarity = lambda *boxes: box_iou(*boxes).round(decimals=11)  # or rounding would break ties
    twin.rpn.fg_bg_sampler = _fixed_sampler(config.rpn.anchors_per_image, config.rpn.positive_share)
    twin.roi_heads.fg_bg_sampler = _fixed_sampler(config.roi.per_image, config.roi.positive_share)
    return twin.float().double()


def _paired(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, float]:
    """Our row for each of theirs, and the largest difference. Near ties may be ranked either way."""
    distances = np.abs(theirs[:, None] - ours).max(axis=2)
    rows = distances.argmin(axis=1)
    is_one_to_one = len(set(rows)) == len(ours) == len(theirs)
    return rows, float(distances.min(axis=1).max()) if is_one_to_one else np.inf


def _proposals(task: Detection, model: Any, row: Batch, training: bool) -> np.ndarray:
    import paddle

    inputs = Inputs(row, paddle.to_tensor)
    with paddle.no_grad():
        pyramid = model.pyramid(model.backbone.stages(task.images(inputs)))
    propose = model.rpn.propose_to_host if training else model.rpn.propose
    return np.asarray(propose(pyramid, inputs["size"]).boxes[0])


def _compare_prediction(task: Detection, model: Any, twin: Any, row: Batch, image: Any) -> dict[str, float]:
    import paddle
    import torch

    with torch.no_grad(), paddle.no_grad():
        images, _ = twin.eval().transform([image])
        features = twin.backbone(images.tensors)
        proposals, _ = twin.rpn(images, features)
        (theirs,), _ = twin.roi_heads(features, proposals, images.image_sizes)
        ours = {
            name: tensor[0].numpy()
            for name, tensor in task.architecture.infer(model, Inputs(row, paddle.to_tensor)).items()
        }
    theirs = {name: tensor.numpy() for name, tensor in theirs.items()}
    rows, box_error = _paired(np.c_[ours["boxes"], ours["labels"] + 1], np.c_[theirs["boxes"], theirs["labels"]])
    return {
        "proposals, pixels": _paired(_proposals(task, model, row, False), proposals[0].numpy())[1],
        "detections' boxes, pixels": box_error,
        "detections' scores": np.abs(ours["scores"][rows] - theirs["scores"]).max(),
        "masks' probabilities": np.abs(ours["masks"][rows] - theirs["masks"][:, 0]).max(),
    }


def _their_losses(twin: Any, image: Any, truth: Truth, our_proposals: np.ndarray) -> tuple[dict[str, Any], float]:
    import torch
    from pycocotools.mask import decode

    bitmaps = torch.from_numpy(np.stack([decode(masks.to_rle(mask, *truth.size)) for mask in truth.masks]))
    target = {"boxes": torch.from_numpy(truth.boxes), "labels": torch.from_numpy(truth.labels + 1), "masks": bitmaps}
    images, _ = twin.train().transform([image])
    features = twin.backbone(images.tensors)
    (proposals,), losses = twin.rpn(images, features, [target])
    losses |= twin.roi_heads(features, [torch.from_numpy(our_proposals).double()], images.image_sizes, [target])[1]
    return losses, _paired(our_proposals, proposals.numpy())[1]


def compare(overrides: dict[str, Any], sizes: list[tuple[int, int]]) -> dict[str, float]:
    """The largest differences over a batch. Its images' sizes must need no scaling, and pad to one multiple of 64."""
    import paddle
    import torch

    from benchmarks.twins.mask_rcnn import aligned, in_our_terms
    from zoo.engine.passes import weighted_losses
    from zoo.pretrained.loading import from_torch
    from zoo.runs import weights

    config = load_config("mask_rcnn", {**_MATCHING, **overrides})
    rng = np.random.default_rng(0)
    task = Detection(config, Detection.reference_description(config))
    examples = [_example(task, size, rng) for size in sizes]
    images = [torch.from_numpy(pixels / 255).permute(2, 0, 1) for pixels, _ in examples]
    errors = dict.fromkeys(TOLERANCES, 0.0)
    expected = dict.fromkeys(_LOSSES, 0.0)
    with aligned(), mock.patch.object(sampling, "choose", _spaced):
        twin = _lively_twin(task, images[0])
        model = task.architecture.build_model()
        arrays = from_torch(in_our_terms(twin.state_dict()), model)
        weights.assign(weights.named_tensors(model), arrays, "the PyTorch model", "make the two agree")
        batch = collate(
            [training_sample(*example, config.anchors.targets, config.data, rng) for example in examples], config.data
        )
        for index, (image, (_, truth)) in enumerate(zip(images, examples, strict=True)):
            row = take_rows(batch, slice(index, index + 1))
            losses, error = _their_losses(twin, image, truth, _proposals(task, model, row, True))
            (sum(losses.values()) / len(images)).backward()
            expected = {name: expected[name] + losses[key].item() / len(images) for name, key in _LOSSES.items()}
            for name, value in [
                *_compare_prediction(task, model, twin, row, image).items(),
                ("proposals, pixels", error),
            ]:
                errors[name] = float(np.maximum(errors[name], value))
        terms = weighted_losses(task, model, Inputs(batch, paddle.to_tensor), task.architecture.loss_weights(batch))
    sum(terms.values()).backward()
    errors |= {f"{name} loss, relative": abs(terms[name].item() / expected[name] - 1) for name in _LOSSES}
    theirs = from_torch(in_our_terms({n: p.grad for n, p in twin.named_parameters() if p.requires_grad}), model)
    ours = {name: p.grad.numpy() for name, p in model.named_parameters() if not p.stop_gradient}
    assert ours.keys() == theirs.keys()
    gaps = [np.linalg.norm(ours[name] - grad) / max(np.linalg.norm(grad), 1e-12) for name, grad in theirs.items()]
    return errors | {"worst gradient, relative": float(np.max(gaps))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backbone", default="resnet50", help="a ResNet or ResNeXt, or mobilenet_v1")
    args = parser.parse_args()
    zoo.prepare("cpu")
    errors = compare({"data.image_size": 440, "model.backbone": args.backbone}, [(440, 512), (440, 490)])
    print("| Largest difference | Measured | Tolerance |\n|---|---|---|")
    for name, error in errors.items():
        print(f"| {name} | {error:.1e} | {TOLERANCES[name]:g} |")
    return int(not all(error <= TOLERANCES[name] for name, error in errors.items()))


if __name__ == "__main__":
    sys.exit(main())
