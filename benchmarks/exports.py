"""Export runs in both formats, and print each export's error, score and size.

    python -m benchmarks.exports [--no-scores] RUN...

Besides the comparison that `export` makes, each export and its run are scored on the whole validation split.
"""

import argparse
import tempfile
from pathlib import Path

import zoo


def row(run: zoo.Run, form: str, trained: float | None) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            report = run.export(folder, form)
        except zoo.InputError as error:
            return [f"rejected: {error}", "", ""]
        score = run.task.score
        scores = ""
        if trained is not None:
            scores = f"{score} {trained:.4f} / {zoo.load(folder, quiet=True).evaluate()['metrics'][score]:.4f}"
    return [f"{report['check']['largest_difference']:.1e}", scores, f"{sum(report['file_bytes'].values()) / 2**20:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--no-scores", action="store_true")
    args = parser.parse_args()
    print("| Family | Format | Largest difference | Score of run / export | MiB |\n|---|---|---|---|---|")
    for path in args.runs:
        run = zoo.load(path, quiet=True)
        trained = None if args.no_scores else run.evaluate()["metrics"][run.task.score]
        for form in ("paddle", "onnx"):
            print(f"| {' | '.join([run.config.task, form, *row(run, form, trained)])} |", flush=True)


if __name__ == "__main__":
    main()
