"""Finding a card, refusing one that cannot work, and the settings of `gpu`."""

import os
import threading
import time

import paddle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.device import card
from tests.device.steps import card_step, card_task, random_batch
from tests.support import TOY, run_command, train_tiny
from zoo.engine import tuning
from zoo.errors import SetupError
from zoo.kernels import ops
from zoo.runtime import accelerator, compat, devices

BRIEF = ["-c", TOY, "--out", "run", "-o", "train.max_steps=2"]


def test_the_named_card_trains_and_is_labelled_untested(capsys):
    paddle.device.reset_max_memory_allocated(0)
    before = paddle.device.max_memory_allocated(0)
    run = zoo.train(TOY, None, ["device=npu:1", "train.max_steps=2"])
    assert "Device: npu:1, Plug-in device (untested" in capsys.readouterr().out
    assert run.summary["memory"]["peak_tensor_bytes"] > 0
    assert paddle.device.max_memory_allocated(0) == before


def test_the_cpu_stays_the_device_where_there_is_a_card():
    """Paddle's static mode, which the estimate uses, forgets the device."""
    with card.counted() as counts:
        zoo.train(TOY, None, ["device=cpu", "train.max_steps=2", "model.recurrent=false"], quiet=True)
    assert (paddle.get_device(), counts.calls) == ("cpu", 0)


def test_estimate_verifies_on_the_named_card():
    report = zoo.estimate(TOY, overrides=["device=npu:1"], verify=True)
    assert paddle.get_device() == "npu:1"
    assert (report["device"], report["verification"]["device"]) == ("gpu", "gpu")


@pytest.mark.parametrize(
    ("device", "cause"),
    [
        ("npu:2", "Paddle sees 2 npu devices; the highest index is npu:1"),
        ("xpu", "supports only cpu, npu"),
        ("gpu", "set device=npu to use that device"),
    ],
)
def test_a_card_that_is_not_there_is_refused(device, cause):
    with pytest.raises(SetupError, match=f"device={device}, but .*{cause}"):
        zoo.prepare(device)
    assert paddle.get_device() == "cpu"


def test_auto_takes_no_untested_card():
    assert zoo.prepare("auto", threads=1) == "cpu"


def test_a_card_that_computes_nonsense_without_an_error_is_refused():
    with card.changed(has_no_code=1), pytest.raises(SetupError, match="element-wise kernel gave a wrong result"):
        zoo.prepare("npu")


def test_a_build_without_code_for_the_card_is_named():
    """As PyPI's 2.6.2 on an H100."""
    environment = os.environ | {"PLUGIN_CAPABILITY": "90", "PLUGIN_HAS_NO_CODE": "1"}
    with open("sitecustomize.py", "w") as file:  # noqa: PTH123
        file.write("import paddle.version\npaddle.version.compiled_cuda_archs = [61, 70, 75, 80, 86]\n")
    environment["PYTHONPATH"] += os.pathsep + "."
    done = run_command("train", *BRIEF, "device=npu", env=environment)
    assert done.returncode == 2
    assert "compute capability 6.1, 7.0, 7.5, 8.0, 8.6, and the GPU has 9.0; install a build for a newer" in done.stderr


@given(st.sampled_from([(6, 0), (6, 1), (7, 0), (7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0)]))
def test_which_cards_the_build_from_pypi_has_code_for(capability):
    lacks_code = capability in [(6, 0), (9, 0), (10, 0), (12, 0)]  # P100, H100 and Blackwell
    assert (devices._missing_code(capability, (61, 70, 75, 80, 86)) is not None) == lacks_code


def test_a_plug_in_that_tells_nothing_and_lacks_bf16():
    environment = os.environ | {"PLUGIN_NAME": "other", "PLUGIN_HAS_PROPERTIES": "0"}
    refused = run_command("train", *BRIEF, "device=other", "train.amp=bf16", env=environment)
    assert refused.returncode == 2
    assert "set train.amp=fp16" in refused.stderr
    done = run_command("train", *BRIEF, "device=other", "train.amp=auto", "--resume", env=environment)
    assert done.returncode == 0, done.stderr
    assert "Mixed precision: fp16" in done.stdout
    assert "does not report its memory" in done.stdout


def test_a_card_on_which_auto_cast_turns_itself_off_trains_in_float32_and_says_so(monkeypatch, capsys):
    real = paddle.amp.auto_cast
    monkeypatch.setattr(paddle.amp, "auto_cast", lambda **settings: real(False, **settings))
    run = zoo.train(TOY, None, ["device=npu", "train.amp=fp16", "train.max_steps=2"])
    assert (run.summary["precision"], run.summary["loss_scale"]) == ("fp32", None)
    assert "train.amp=fp16, but Paddle has no mixed precision on this device" in capsys.readouterr().out


@pytest.mark.parametrize(("amp", "times"), [("off", 1), ("bf16", 0)])
def test_a_recipe_without_amp_says_once_what_it_would_give(photos, amp, times, capsys):
    train_tiny(photos, "device=npu", f"train.amp={amp}", "train.epochs=2")
    assert capsys.readouterr().out.count("train.amp=auto would use bf16") == times


def test_other_threads_run_while_a_step_waits_for_the_card():
    """The ranks' watchdog is such a thread."""
    task = card_task("lstm_series")
    step = card_step(task, 2)
    worker = threading.Thread(target=lambda: (zoo.prepare("npu"), ready.set(), go.wait(), step(batch, 0, 1e-3)))
    batch, ready, go = random_batch(task, 2), threading.Event(), threading.Event()
    worker.start()
    ready.wait()
    longest_s = 0.0
    with card.changed(stall_ms=3000):
        go.set()
        started = time.monotonic()
        while worker.is_alive():
            before = time.monotonic()
            time.sleep(0.01)
            longest_s = max(longest_s, time.monotonic() - before)
    assert longest_s < 2 < time.monotonic() - started


@pytest.mark.parametrize(
    "text",
    [
        "(External) CUDA error(2), out of memory.",
        "[Hint: 'cudaErrorMemoryAllocation'. The API call failed because it was unable to allocate enough memory",
        "(External) CUBLAS error(3). [Hint: 'CUBLAS_STATUS_ALLOC_FAILED'",
    ],
)
def test_cudas_own_words_for_a_lack_of_memory_are_known(text):
    assert compat.is_out_of_memory(OSError(text))
    assert not compat.is_out_of_memory(OSError("(External) CUDA error(700), an illegal memory access was encountered."))


@pytest.fixture
def cudnn_flags(monkeypatch):
    """The CPU build has none of them."""
    flags = {"FLAGS_cudnn_exhaustive_search": False, "FLAGS_cudnn_deterministic": False}
    flags["FLAGS_embedding_deterministic"] = 0
    monkeypatch.setattr(compat, "flag", flags.get)
    monkeypatch.setattr(paddle, "set_flags", flags.update)
    return flags


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("seed=0", {"cudnn_exhaustive_search"}),
        ("gpu.autotune=false", set()),
        ("gpu.tune=false", set()),
        ("gpu.deterministic=true", {"cudnn_deterministic", "embedding_deterministic"}),
    ],
)
def test_the_flags_that_a_step_on_a_card_sets(setting, expected, cudnn_flags):
    task = card_task("lstm_series", setting)
    with tuning.applied_to(task.build_model(), task, training=True):
        assert {name.removeprefix("FLAGS_") for name, is_on in cudnn_flags.items() if is_on} == expected
    assert not any(cudnn_flags.values())


def test_no_search_if_the_environment_asks_for_repeatable_results(cudnn_flags):
    cudnn_flags["FLAGS_cudnn_deterministic"] = True
    assert not tuning.autotunes(card_task("lstm_series", "gpu.autotune=true"))


@pytest.mark.parametrize(("name", "warns"), [("lstm_series", False), ("mask_rcnn", True)])
def test_a_repeatable_run_names_the_kernels_that_cannot_repeat(name, warns, capsys):
    zoo.train(name, None, ["device=npu", "gpu.deterministic=true", "train.stop_step=1", "data.workers=0"])
    assert ("roi_align" in capsys.readouterr().out.partition("gpu.deterministic")[2]) == warns


@pytest.mark.parametrize("is_tuned", [True, False])
def test_channels_last_says_when_it_has_no_effect(photos, is_tuned, monkeypatch, capsys):
    monkeypatch.setattr(paddle.base.core, "enable_layout_autotune", pytest.fail)  # it flattens maps in the wrong order
    train_tiny(photos, "device=npu", "gpu.channels_last=true", f"gpu.tune={is_tuned}", "train.max_steps=1")
    assert ("gpu.channels_last has no effect" in capsys.readouterr().out) != is_tuned


@pytest.mark.parametrize("is_missing", [False, True])
def test_fused_attention_is_tried_once(is_missing, monkeypatch, caplog):
    calls = []

    def attention(*args, real=ops.F.scaled_dot_product_attention, **kwargs):
        calls.append(args)
        if is_missing:
            raise RuntimeError("(Unimplemented) FlashAttention is unsupported, please check the GPU compatibility")
        return real(*args, **kwargs)

    monkeypatch.setattr(ops.F, "scaled_dot_product_attention", attention)
    ops.fused_attention_works.cache_clear()
    assert {ops.fused_attention_works("npu:0", paddle.float16, 64) for _ in range(3)} == {not is_missing}
    assert len(calls) == (1 if is_missing else 2)  # without a mask, and with one
    assert ("so plain attention is used" in caplog.text) == is_missing


def test_an_export_predicts_on_the_card_as_its_run_does(photos):
    run = train_tiny(photos, "device=npu", "train.max_steps=2")
    run.export("exported")
    image = photos / "val" / "red" / "0.png"
    with card.counted() as counts:
        (found,) = zoo.load("exported", ["device=npu"]).predict([image])
    assert accelerator.in_use()
    assert any("conv2d" in name for name, _ in counts.kernels)
    assert found["score"] == pytest.approx(run.predict([image])[0]["score"], abs=1e-5)
