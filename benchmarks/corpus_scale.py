"""Time and memory of reading a large parallel corpus: the first time, again, and in a worker.

    python benchmarks/corpus_scale.py MULTI30K_FOLDER [COPIES]

The corpus is so many copies of Multi30k's training pairs. The vocabulary is learned from one copy's worth.
"""

import os
import pickle
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

from readers.translation import TranslationDataConfig, read_training_data


def main(original: Path, copies: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["PADDLE_ZOO_CACHE"] = str(folder / "cache")
        for language in ("en", "de"):
            shutil.copy(original / f"val.{language}", folder)
            text = (original / f"train.{language}").read_bytes()
            with (folder / f"train.{language}").open("wb") as file:
                file.writelines([text] * copies)
        config = TranslationDataConfig(vocabulary_size=8000, vocabulary_pairs=29_000)
        for label in ("first read", "second read"):
            started = time.process_time()
            dataset = read_training_data(folder, config).splits["train"].dataset
            print(f"{label}: {len(dataset):,} pairs in {time.process_time() - started:.1f} CPU seconds")
        print(f"peak resident memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10:.0f} MiB")
        print(f"cache: {sum(file.stat().st_size for file in folder.glob('cache/*/*/*')) / 2**20:.0f} MiB")
        print(f"sent to each worker: {len(pickle.dumps(dataset)):,} bytes")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 35)
