"""`predict` on models from the Hugging Face Hub, against timm and transformers with their own preprocessing.

    python -m benchmarks.hub_models FOLDER_OF_PHOTOS

It needs timm and transformers, and downloads the weights. Exits with status 1 if a label differs.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image

import zoo


def _by_timm(name: str, photos: list[Image.Image]) -> tuple[torch.Tensor, list[str]]:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    logits = torch.cat([model(transform(photo)[None]) for photo in photos])
    return logits, [timm.data.ImageNetInfo().index_to_description(index) for index in logits.argmax(1).tolist()]


def _by_transformers(name: str, photos: list[Image.Image]) -> tuple[torch.Tensor, list[str]]:
    model = transformers.AutoModelForImageClassification.from_pretrained(name, use_kernels=False).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    logits = torch.cat([model(**processor(photo, return_tensors="pt")).logits for photo in photos])
    return logits, [model.config.id2label[index] for index in logits.argmax(1).tolist()]


_UPSTREAM = {
    "timm/resnet18.a1_in1k": _by_timm,
    "timm/resnet50.tv_in1k": _by_timm,
    "microsoft/resnet-50": _by_transformers,
}


def main(folder: Path) -> int:
    paths = sorted(folder.glob("*.jpg"))
    photos = [Image.open(path).convert("RGB") for path in paths]
    print("| Model | Same label | Called a daisy | Largest difference of a probability |\n|---|--:|--:|--:|")
    num_differing = 0
    for name, upstream in _UPSTREAM.items():
        reports = zoo.load(name, quiet=True).predict(paths, probabilities=True)
        with torch.no_grad():
            logits, labels = upstream(name, photos)
        ours = np.array([list(report["probabilities"].values()) for report in reports])
        same = sum(report["label"] == label for report, label in zip(reports, labels, strict=True))
        daisies = sum(report["label"] == "daisy" for report in reports)
        difference = np.abs(ours - logits.softmax(1).numpy()).max()
        print(f"| `{name}` | {same} of {len(paths)} | {daisies} | {difference:.1e} |")
        num_differing += len(paths) - same
    return int(num_differing > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
