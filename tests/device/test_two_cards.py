"""Two ranks, each on a card of the plug-in device, through Paddle's xccl backend."""

import numpy as np
import paddle
import pytest

import zoo
from tests.device import card
from tests.device.registry import missing_on_a_gpu
from tests.engine.exchanging import CASES, LIKE_ONE_PROCESS, ON_A_CARD, gradient_error, on_two_ranks, run
from tests.support import TOY
from zoo.runtime.statistics import Statistics


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return on_two_ranks(card.DEVICE, tmp_path_factory.mktemp("job"))


def test_two_cards_give_the_gradients_of_one(job):
    for name, case in LIKE_ONE_PROCESS.items():
        assert gradient_error(job[0][name], run(case, device=card.DEVICE)) < 1e-5, name
    for name, case in ON_A_CARD.items():
        assert gradient_error(job[0][name], run(case, device=card.DEVICE)) < (0.08 if "bf16" in name else 0.01), name
    for name in CASES.keys() - {"sync-disordered", "sync-second-pass"}:
        np.testing.assert_equal(job[0][name]["weights"], job[1][name]["weights"], name)
    assert isinstance(job[0]["O2"]["events"][1][0], int)  # with master weights too, a bucket leaves during the pass
    assert missing_on_a_gpu(job[0]["kernels"]) == []


def test_statistics_take_a_few_calls_however_many_they_are():
    statistics = Statistics([paddle.rand([3, size]) for size in range(1, 100)])
    with card.counted() as copying:
        copy = statistics.copy()
    with card.counted() as restoring:
        statistics.restore(copy)
    assert (copying.calls, restoring.calls, copying.waits + restoring.waits) == (1, 2, 0)


def test_the_train_command_takes_a_card_for_each_rank_and_no_more():
    settings = [f"device={card.DEVICE}", "train.amp=bf16", "train.max_steps=3"]
    summary = zoo.train(TOY, None, settings, nproc=2, quiet=True).summary
    assert (summary["status"], summary["ranks"], summary["precision"]) == ("finished", 2, "bf16")
    with pytest.raises(zoo.InputError, match="--nproc 3 needs one GPU per process, but Paddle sees 2"):
        zoo.train(TOY, None, settings, nproc=3)
