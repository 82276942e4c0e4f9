"""Estimate the memory that training needs, and the largest batch that fits, without allocating it."""

import argparse
from collections.abc import Iterator

import zoo
from readers.sizes import format_bytes as size
from zoo.cli.invocation import Result, add_config, add_json, table
from zoo.runtime.console import Console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--memory", metavar="SIZE", help="find the largest batch that fits in SIZE, such as 16GB")
    parser.add_argument(
        "--device",
        choices=("cpu", "gpu"),
        help="the device to estimate for, which this machine need not have (default: the one that train would use)",
    )
    parser.add_argument("--verify", action="store_true", help="also run real steps, and measure their memory")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    report = zoo.estimate(
        args.config, args.data, args.overrides, memory=args.memory, device=args.device, verify=args.verify
    )
    if not args.json:
        Console().say("\n\n".join(_paragraphs(report)))
    return report


def _process(report: Result) -> str:
    process = report["process"]
    workers = process["workers"]
    names = {"base": "Python, Paddle and the data's index"}
    rows = [[names.get(name, name.replace("_", " ")), size(value)] for name, value in process["parts"].items()]
    lines = [
        table(["The training process", "resident"], rows),
        f"The process peaks at about {size(process['peak_bytes'])}, and may reach {size(process['most_bytes'])}.",
        f"Data loader workers, in processes of their own: {workers['count']}, taking {size(workers['bytes'])}.",
    ]
    if "max_batch_size" in process:
        memory = size(report["memory_bytes"])
        lines.append(f"Largest batch if the process and its workers share {memory}: {process['max_batch_size']}.")
    return "\n".join(lines)


def _paragraphs(report: Result) -> Iterator[str]:
    from zoo.memory.estimator import MAX_BATCH

    unit = report["unit"]
    formula = report["formula"]
    evaluation = report["evaluation"]
    yield from report["notes"]
    yield (
        f"Training {report['micro_batch_size']} {unit} at a time on a {report['device'].upper()} in "
        f"{report['precision']} peaks at {size(report['peak_bytes'])} ({report['method']}).\n"
        f"Near this batch size: {size(formula['fixed_bytes'])} + {size(formula['bytes_per_unit'])} x {unit}.\n"
        f"Evaluating {evaluation['batch_size']} at a time peaks at {size(evaluation['peak_bytes'])}."
    )
    if "max_batch_size" in report:
        fits = report["max_batch_size"]
        remedy = "" if fits >= report["batch_size"] else " `train` uses gradient accumulation for the full batch."
        evaluated = "any" if evaluation["max_batch_size"] == MAX_BATCH else evaluation["max_batch_size"]
        yield (
            f"Largest batch in {size(report['memory_bytes'])}: {fits} in training, {evaluated} in "
            f"evaluation.{remedy if fits else ' Not one sample fits; see the changes below.'}"
        )
    parts = [
        [name.replace("_", " "), size(report["parts"][name]), size(most)]
        for name, most in report["largest_parts"].items()
    ]
    yield table(["Tensors", "at the peak", "own maximum"], parts)
    if report["allowances"]:
        rows = [[name.replace("_", " "), size(value)] for name, value in report["allowances"].items()]
        yield table([f"Device overhead ({report['allowances_status']} allowances)", ""], rows)
    if "process" in report:
        yield _process(report)
    if report["layers"]:
        rows = [[row["name"], size(row["parameter_bytes"]), size(row["activation_bytes"])] for row in report["layers"]]
        yield table(["Largest layers", "weights, gradients, state", "activations kept"], rows)
    yield table(["With -o", "saves"], [[row["change"], size(row["saves_bytes"])] for row in report["alternatives"]])
    if checked := report.get("verification"):
        pairs = {name: tuple(checked[name].values()) for name in ("training", "evaluation")}
        rows = [[name, size(ours), size(real), f"{ours / real - 1:+.1%}"] for name, (ours, real) in pairs.items()]
        yield table([f"Tensors on this {checked['device'].upper()}", "predicted", "measured", "error"], rows)
