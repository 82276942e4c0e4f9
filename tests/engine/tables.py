"""A user's task with sparse tables, and its steps on the ranks of a job: `python -m tests.engine.tables DEVICE`."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Literal

import numpy as np
import paddle
from paddle import nn

import zoo
from readers.dataset import Description, repeat_sample, take_rows
from tests.engine.toy import Toy, ToyExperiment
from tests.support import ROOT, TOY, weights_of
from zoo.config import load_config
from zoo.distributed import collectives
from zoo.distributed.exchange import Share
from zoo.distributed.group import Ranks, join
from zoo.distributed.placement import Placement, local_environments
from zoo.engine.microbatch import MicroBatches
from zoo.engine.precision import choose_precision
from zoo.engine.step import Step, build_model
from zoo.experiment import ModelConfig
from zoo.kernels.bags import EmbeddingBag

LR = 0.1
WIDTH = 19
PADDING = 3


class TablesModel(ModelConfig):
    rows: int = 40
    sparse: bool = True
    use: Literal["plain", "tied", "product", "rank_1_lacks_memory"] = "plain"


class TablesExperiment(ToyExperiment):
    model: TablesModel = TablesModel()


class Network(nn.Layer):
    def __init__(self, config):
        super().__init__()
        self.words = nn.Embedding(config.rows, WIDTH, PADDING, sparse=config.sparse)
        self.bags = EmbeddingBag(config.rows, WIDTH, config.sparse)
        self.out = nn.Linear(WIDTH, 1)
        if config.use == "tied":
            self.other = nn.Linear(config.rows, WIDTH)
            self.other.weight = self.words.weight

    def forward(self, words, bags):
        return self.out(paddle.tanh(self.words(words).sum(1) + self.bags(bags) + self.words(words[:, 0])))


class Tables(Toy):
    config_type = TablesExperiment

    def build_model(self):
        return Network(self.config.model)

    def recompute_blocks(self, model):
        return [model]

    def synthetic_batch(self, size, training):
        return repeat_sample({name: column[0] for name, column in batch_of(0).items()}, size)

    def loss_weights(self, batch):
        return {"fit": len(batch["y"])}

    def infer(self, model, inputs):
        return {"y": model(inputs["words"], inputs["bags"])}

    def loss(self, model, inputs):
        use = self.config.model.use
        errors = self.infer(model, inputs)["y"] - inputs["y"]
        if use == "rank_1_lacks_memory" and paddle.distributed.get_rank() == 1 and len(inputs.host["y"]) > 2:
            raise MemoryError
        return {"fit": errors.square().sum() + (model.words.weight.sum() if use == "product" else 0)}


def batch_of(index):
    rng = np.random.default_rng(index)
    return {
        "words": rng.integers(12, size=(5, 3)) + 2 * (index % 3),
        "bags": rng.integers(-4, 30, size=(5, 4), dtype=np.int32),
        "y": rng.normal(size=(5, 1)).astype(np.float32),
    }


def step_of(*overrides, micro_batch_size=5, ranks=None, device="cpu"):
    settings = ["task=tests.engine.tables:Tables", f"device={device}", "optimizer.name=sgd", "train.batch_size=5"]
    task = Tables(load_config(TOY, [*settings, *overrides]), Description())
    precision = choose_precision(task.config.train, device != "cpu")
    return Step(task, build_model(task), MicroBatches(task, micro_batch_size, lambda text: None), precision, ranks)


# Settings, and the first rank's rows.
CASES = {
    "sgd": (["optimizer.clip_norm=0.5"], 3),
    "adam": (["optimizer.name=adam", "optimizer.epsilon=1e-4", "train.ema=0.9"], 1),
    "adagrad": (["optimizer.name=adagrad", "optimizer.epsilon=1e-4", "cpu.kernels=false"], 4),
    "no-rows": ([], 0),
    "only-tables": (["train.freeze=['out.*']"], 2),
    "out-of-memory": (["model.use=rank_1_lacks_memory"], 2),
}


def run(name, ranks, device="cpu"):
    """The weights as they would be saved, and each step's norm."""
    overrides, cut = CASES[name]
    step = step_of(*overrides, ranks=ranks, device=device)
    rows = np.split(np.arange(5), [cut])[ranks.rank] if ranks.size > 1 else np.arange(5)
    norms = []
    for index in range(4):
        own = take_rows(batch_of(index), slice(rows[0], rows[-1] + 1)) if len(rows) else None
        norms.append(step(own, index, LR, Share(rows, 5, len(rows) / 5, {"fit": 5})).gradient_norm)
    with step.averaged_weights():
        return weights_of(step.model) | {"norms": np.array(norms)}


def assert_two_ranks_equal_one(device, folder):
    arguments = [sys.executable, "-m", "tests.engine.tables", device]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    ranks = [subprocess.Popen(arguments, env=environment | one, cwd=folder) for one in local_environments(2, 0, device)]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (pickle.loads((folder / f"rank-{rank}.pickle").read_bytes()) for rank in range(2))
    np.testing.assert_equal(first, second)
    for name in CASES:
        for path, expected in run(name, Ranks(), device).items():
            np.testing.assert_allclose(first[name][path], expected, rtol=1e-4, atol=2e-5, err_msg=f"{name} {path}")


def main():
    device = sys.argv[1]
    placement = Placement.from_environment()
    zoo.prepare(device if device == "cpu" else f"{device}:{placement.rank}", threads=1)
    with join(placement, 120) as ranks:
        collectives.start(ranks, device != "cpu")
        found = {name: run(name, ranks, device) for name in CASES}
    Path(f"rank-{placement.rank}.pickle").write_bytes(pickle.dumps(found))
    os._exit(0)


if __name__ == "__main__":
    main()
