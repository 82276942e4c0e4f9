"""google-bert/bert-base-uncased here and in transformers: token ids, hidden states and logits, on real text.

    python -m benchmarks.encoder_parity DATA_FOLDER [ROWS]

The folder holds sst2/, mrpc/ and chnsenticorp/ as they are published. Ids are compared on all their rows, and the
network on ROWS of each, in which 15% of the tokens are masked.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import torch
import transformers
from huggingface_hub import hf_hub_download

import zoo
from readers.dataset import Batch
from readers.pretraining import PretrainingDataConfig
from readers.pretraining.dataset import padded_masks
from readers.pretraining.masking import Masker
from readers.reading import Reading
from readers.subwords import Subwords
from readers.subwords.files import read_subwords
from zoo.engine import tuning
from zoo.families import task_type

MODEL = "google-bert/bert-base-uncased"
MAX_LENGTH = 128
# The tables of each data set, and the columns of their texts.
TABLES = {"sst2": ("*.tsv", (0,)), "mrpc": ("msr_paraphrase_*.txt", (3, 4)), "chnsenticorp": ("*.tsv", (1,))}
Rows = Sequence[Sequence[str]]


def read_rows(folder: Path, name: str) -> list[list[str]]:
    pattern, columns = TABLES[name]
    files = sorted((folder / name).glob(pattern))
    lines = [line for file in files for line in file.read_text("utf-8-sig").split("\n")[1:] if line]
    return [[line.split("\t")[column] for column in columns] for line in lines]


def our_vocabulary(file: str) -> Subwords:
    return read_subwords(Path(hf_hub_download(MODEL, file)), None, Reading(PretrainingDataConfig()))


def differing_ids(rows: Rows, vocabularies: dict[str, Subwords], theirs: Any) -> dict[str, int]:
    """For each vocabulary, the rows whose ids or segments differ: whole, or once they are cut to MAX_LENGTH."""
    columns = [list(column) for column in zip(*rows, strict=True)]
    whole = theirs(*columns, verbose=False)
    cut = theirs(*columns, truncation=True, max_length=MAX_LENGTH)
    counts = dict.fromkeys(vocabularies, 0)
    for name, ours in vocabularies.items():
        for row, parts in enumerate(zip(*map(ours.split, columns), strict=True)):
            found = [[array.tolist() for array in ours.assemble(parts, length)] for length in (sys.maxsize, MAX_LENGTH)]
            counts[name] += found != [[one["input_ids"][row], one["token_type_ids"][row]] for one in (whole, cut)]
    return counts


def masked_batch(rows: Rows, subwords: Subwords) -> Batch:
    masker = Masker(subwords, PretrainingDataConfig())
    rng = np.random.default_rng(0)
    samples = []
    for texts in rows:
        ids, segments = subwords.assemble(subwords.split(texts), MAX_LENGTH)
        positions = masker.choose(ids, rng)
        samples.append({"ids": masker.hide(ids, positions, rng), "segments": segments, "positions": positions})
    return padded_masks(samples, subwords)


def largest_differences(batch: Batch, ours: Any, theirs: Any) -> dict[str, float]:
    """Absolute, with our fast CPU kernels."""
    ids, segments, mask, positions = (batch[name] for name in ("ids", "segments", "mask", "positions"))
    with torch.no_grad():
        given = {"input_ids": ids, "token_type_ids": segments, "attention_mask": mask}
        result = theirs(**{key: torch.tensor(x) for key, x in given.items()}, output_hidden_states=True)
    kind = task_type(ours.zoo_config.task)
    task = kind(ours.zoo_config, kind.reference_description(ours.zoo_config))
    with paddle.no_grad(), tuning.applied_to(ours, task, training=False, fast=True):
        tensors = [paddle.to_tensor(x) for x in (ids, segments, mask, positions)]
        states = ours.backbone(*tensors[:3]).numpy()
        outputs = ours(*tensors)
        logits = ours.token_logits(outputs["states"]).numpy()
    is_used = batch["weights"] > 0
    expected = np.take_along_axis(result.prediction_logits.numpy(), positions[..., None], 1)
    differences = {
        "hidden states": states[mask.ravel() > 0] - result.hidden_states[-1].numpy()[mask > 0],
        "masked-word logits": logits[is_used.ravel()] - expected[is_used],
        "next-sentence logits": outputs["next_sentence"].numpy() - result.seq_relationship_logits.numpy(),
    }
    return {name: float(np.abs(values).max()) for name, values in differences.items()}


def compare(folder: Path, num_rows: int = 16, every: int = 1) -> dict[str, dict[str, float]]:
    """By data set. Ids are compared on one row in `every`."""
    vocabularies = {file: our_vocabulary(file) for file in ("tokenizer.json", "vocab.txt")}
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    theirs = transformers.BertForPreTraining.from_pretrained(MODEL).eval()
    ours = zoo.create_model(MODEL, quiet=True)
    results: dict[str, dict[str, float]] = {}
    for name in TABLES:
        rows = read_rows(folder, name)[::every]
        counts = differing_ids(rows, vocabularies, tokenizer)
        batch = masked_batch(rows[:: max(len(rows) // num_rows, 1)][:num_rows], vocabularies["tokenizer.json"])
        results[name] = {
            "rows": len(rows),
            **{f"rows whose ids differ, from {file}": count for file, count in counts.items()},
            **largest_differences(batch, ours, theirs),
        }
    return results


if __name__ == "__main__":
    for data_set, figures in compare(Path(sys.argv[1]), *map(int, sys.argv[2:3])).items():
        print(data_set)
        for label, value in figures.items():
            print(f"  {label}: {value:,}" if isinstance(value, int) else f"  {label}: {value:.1e}")
