"""Log lines and file names as PaddlePaddle/benchmark's parser wants them."""

from collections.abc import Mapping
from typing import Any

from readers.files import as_file_name
from zoo.benchmarking.runner import LEARNING_RATE


def log_line(sample: Mapping[str, Any], round_number: int, number: int, total: int, unit: str, num_ranks: int) -> str:
    """`ips:` is followed by a bare number, that of one card."""
    steps, seconds = sample["steps"], sample["seconds"]
    kind = "[BENCH]" if sample["loss"] is None else "[TRAIN]"
    loss = "" if sample["loss"] is None else f"loss: {sample['loss']:.4f}, lr: {LEARNING_RATE:.6f}, "
    return (
        f"{kind} epoch: {round_number}, iter: {number}/{total}, {loss}batch_cost: {seconds / steps:.6f}, "
        f"reader_cost: {sample['waiting_s'] / steps:.6f}, ips: {sample['count'] / seconds / num_ranks:.4f} {unit}"
    )


def log_text(result: Mapping[str, Any]) -> str:
    """A line for each timed sample of ours. Its round stands as the epoch."""
    samples = [(number, sample) for number, one in enumerate(result["samples"], 1) for sample in one]
    return "".join(
        log_line(sample, round_number, number, len(samples), result["unit"], result["ranks"]) + "\n"
        for number, (round_number, sample) in enumerate(samples, 1)
    )


def log_name(result: Mapping[str, Any]) -> str:
    model = as_file_name(result["name"], 80) + ("" if result["mode"] == "train" else f"_{result['mode']}")
    run = f"bs{result['batch_size']}_{result['precision']}_DP_N1C{result['ranks']}"
    return f"paddle-zoo_{model}_{run}_{'d2sT_' * result['to_static']}log"
