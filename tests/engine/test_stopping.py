"""However a run is stopped, its steps are saved: real signals, closed pipes, a full device, a folder that moves."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import zoo
from tests.engine.toy import Error
from tests.support import TOY, at_step, command, tiny_config, wait_until
from zoo.cli import main
from zoo.runs.checkpoint import Checkpoints
from zoo.runs.history import read_history

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and devices")
ENDLESS = ["train.epochs=100000", "eval.every_epochs=100000"]


@contextmanager
def start(*more, config=TOY, stdout=subprocess.PIPE, stderr=subprocess.PIPE, hang_up=signal.SIG_DFL, **options):
    """`hang_up` is not left to be inherited, since the tests themselves may run under nohup."""
    options["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, hang_up)
    words = command("train", "-c", config, "--out", "run", *more, "-o", *ENDLESS)
    with subprocess.Popen(words, stdout=stdout, stderr=stderr, start_new_session=True, **options) as process:
        try:
            yield process
            process.wait(120)
        finally:
            process.kill()


def wait_for_steps(count=3):
    wait_until(lambda: len(read_history(Path("run"))) >= count)


def assert_all_is_saved(folder="run"):
    run = zoo.load(folder)
    assert Checkpoints(run.path).steps()[0] == run.summary["steps"] == run.history[-1]["step"] > 0
    return run.summary["steps"]


@pytest.mark.parametrize(
    ("number", "more"),
    [(signal.SIGINT, []), (signal.SIGTERM, []), (signal.SIGHUP, []), (signal.SIGHUP, ["--nproc", 2])],
)
def test_a_signal_that_also_ends_tee_saves(number, more):
    with start(*more, stderr=subprocess.STDOUT) as process:
        tee = subprocess.Popen(["tee", "log"], stdin=process.stdout, stdout=subprocess.DEVNULL)
        process.stdout.close()
        wait_for_steps()
        os.killpg(process.pid, number)
        tee.kill()
        tee.wait()
    assert process.returncode == 128 + number
    assert_all_is_saved()


def test_a_closed_pipe_saves():
    with start() as process:
        wait_for_steps()
        process.stdout.close()
        said = process.stderr.read().decode().splitlines()[-1]
    assert process.returncode == 141
    assert said == f"Stopped by SIGPIPE. Step {assert_all_is_saved()} is saved in run; add --resume to continue."


def test_a_terminal_that_hangs_up_saves():
    master, terminal = os.openpty()
    with start(stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        wait_for_steps()
        os.close(master)
        process.send_signal(signal.SIGHUP)  # as the shell passes it on
    assert process.returncode == 129
    assert_all_is_saved()


def test_under_nohup_a_hang_up_is_ignored():
    with start(stdout=subprocess.DEVNULL, hang_up=signal.SIG_IGN) as process:
        wait_for_steps()
        process.send_signal(signal.SIGHUP)
        wait_for_steps(len(read_history(Path("run"))) + 5)
        process.terminate()
    assert process.returncode == 143


def test_a_full_disk_under_the_output_saves(monkeypatch, capsys):
    with Path("log").open("w") as log, Path("/dev/full").open("w") as full:
        at_step(monkeypatch, 4, lambda: os.dup2(full.fileno(), log.fileno()))
        monkeypatch.setattr(sys, "stdout", log)
        assert main(["train", "-c", str(TOY), "--out", "run"]) == 2
    said = capsys.readouterr().err
    assert "Could not write the output (No space left on device)" in said and "Step 5 is saved in run" in said
    assert assert_all_is_saved() == 5


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_any_command_says_that_its_output_is_lost(flags):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command("list", *flags), stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("Could not write the output") and "Error" not in done.stderr


def test_a_log_that_cannot_be_written_saves(monkeypatch):
    at_step(monkeypatch, 1, lambda: (Path("run/metrics.jsonl").unlink(), Path("run/metrics.jsonl").mkdir()))
    with pytest.raises(zoo.InputError, match=r"Could not write run/metrics.jsonl.*Step 2 is saved"):
        zoo.train(TOY, out="run")
    assert Checkpoints(Path("run")).steps() == [2]


def test_a_fault_in_a_users_metric_saves(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Error, "scores", lambda self: 1 / 0)
        zoo.train(TOY, out="run")
    assert assert_all_is_saved() == 3
    resumed = zoo.train(TOY, out="run", resume=True)
    assert resumed.summary["weights_sha256"] == zoo.train(TOY).summary["weights_sha256"]


def test_a_run_saves_by_the_clock_without_displacing_its_other_checkpoints(monkeypatch):
    def note_saves():
        seen.extend(Checkpoints(Path("run")).steps())

    seen, settings = [], ["checkpoint.keep=3", "train.epochs=3", "train.batch_size=4"]
    plain = zoo.train(TOY, None, settings)
    assert plain.config.checkpoint.every_minutes == 30
    at_step(monkeypatch, 16, note_saves)
    timed = zoo.train(TOY, None, [*settings, "checkpoint.every_minutes=1e-9"], out="run")
    assert seen == [16, 15, 12, 6]
    assert timed.summary["weights_sha256"] == plain.summary["weights_sha256"]
    assert json.loads((zoo.average(timed) / "average.json").read_text()) == {"steps": [6, 12, 18]}


def test_a_run_follows_its_folder_when_that_is_renamed(monkeypatch, capfd):
    expected = zoo.train(TOY, quiet=True).summary["weights_sha256"]
    at_step(monkeypatch, 4, lambda: Path("run").rename("better name"))
    run = zoo.train(TOY, None, ["log.visualdl=true"], out="run")
    assert (run.path, run.summary["weights_sha256"]) == (Path("better name").absolute(), expected)
    assert not Path("run").exists() and len(run.history) == 12 + 4
    assert b"val/mae" in next(run.path.glob("visualdl/vdlrecords*")).read_bytes()
    out, err = capfd.readouterr()
    assert out.count("The run's folder is now") == 1 and "failed" not in out and err == ""


def test_a_run_whose_folder_is_deleted_saves_into_a_new_one(monkeypatch, capfd):
    def is_deleted():
        """VisualDL's thread may put its files back while the folder is being emptied."""
        shutil.rmtree("run", ignore_errors=True)
        return not Path("run").exists()

    expected = zoo.train(TOY, quiet=True).summary["weights_sha256"]
    with monkeypatch.context() as patch, pytest.raises(zoo.InputError, match="Step 5 is saved in run"):
        at_step(patch, 4, lambda: wait_until(is_deleted))
        zoo.train(TOY, None, ["log.visualdl=true"], out="run")
    assert capfd.readouterr().err == ""
    assert zoo.train("run/config.yaml", resume=True).summary["weights_sha256"] == expected


@pytest.mark.parametrize(("after", "delay_s"), [("val:", 0.0), ("val:", 0.7), ("val:", 1.3), ("Device:", 0.0)])
def test_sigterm_in_start_up_ends_with_one_line(photos, after, delay_s):
    """Paddle is imported between those two lines."""
    with start("--data", photos, config=tiny_config(), text=True) as process:
        next(line for line in process.stdout if line.startswith(after))
        time.sleep(delay_s)
        process.terminate()
        _, said = process.communicate(timeout=120)
    assert process.returncode == 143
    assert said.startswith("Stopped by SIGTERM.") and said.count("\n") == 1


@pytest.mark.parametrize("place", ["bare_except", "finalizer", "backward_pass"])
def test_sigterm_ends_the_run_where_its_exception_is_dropped_or_replaced(place):
    script = f"""
        import signal, sys, paddle
        from tests.engine.toy import Toy
        from zoo.cli import main

        def terminate(*arguments):
            signal.raise_signal(signal.SIGTERM)

        def bare_except():  # as in OpenCV's import
            try:
                terminate()
            except:
                pass

        def finalizer():
            type("Handle", (), dict(__del__=terminate))()

        class Copy(paddle.autograd.PyLayer):
            forward = staticmethod(lambda context, x: x.clone())
            backward = staticmethod(terminate)

        def backward_pass():  # as in the memory trace
            Copy.apply(paddle.to_tensor(1.0, stop_gradient=False)).backward()

        def read(*arguments, real=Toy.read):
            {place}()
            return real(*arguments)

        Toy.read = read
        sys.exit(main(["train", "-c", {str(TOY)!r}, "--out", "run", "-o", *{ENDLESS!r}]))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=60)
    assert done.returncode == 143
    assert done.stderr.splitlines()[-1].startswith("Stopped by SIGTERM.") and "Traceback" not in done.stderr


def test_sigterm_in_start_up_when_a_users_task_has_imported_paddle():
    with start(text=True) as process:
        next(line for line in process.stdout if line.startswith("val:"))
        process.terminate()
        _, said = process.communicate(timeout=120)
    assert process.returncode == 143 and said.splitlines()[-1].startswith("Stopped by SIGTERM.")


@pytest.mark.parametrize(
    ("during", "callback", "numbers", "said"),
    [
        ("Toy.read", "conversion", [signal.SIGTERM], "Stopped by SIGTERM."),
        ("Toy.read", "conversion", [signal.SIGINT], "Interrupted."),
        ("Step.__call__", "backward_pass", [signal.SIGINT, signal.SIGINT], "Interrupted."),
        ("Toy.read", "endless_backward_pass", [signal.SIGTERM], "Stopped by SIGTERM."),
    ],
)
def test_a_signal_raises_nothing_in_python_that_paddle_has_called(during, callback, numbers, said):
    script = f"""
        import signal, sys, time, numpy, paddle
        from tests.engine.toy import Toy
        from zoo.cli import main
        from zoo.engine.step import Step

        def send():
            for number in {[int(number) for number in numbers]}:
                signal.raise_signal(number)
            print("Nothing was raised.", flush=True)

        def forever():
            while True:
                time.sleep(0.01)

        def conversion():  # the first asks for NumPy's version, and aborts if that raises
            def version(self, text, real=numpy.lib.NumpyVersion.__init__):
                numpy.lib.NumpyVersion.__init__ = real
                send()
                real(self, text)

            numpy.lib.NumpyVersion.__init__ = version
            paddle.to_tensor(numpy.zeros(1, "float32"))

        def backward_pass(hook=send):
            x = paddle.to_tensor(1.0, stop_gradient=False)
            x.register_hook(lambda gradient: hook())
            (x * 2).backward()

        def endless_backward_pass():
            backward_pass(lambda: send() or forever())

        signal.signal(signal.SIGINT, signal.default_int_handler)
        {during} = lambda *arguments: {callback}() or forever()
        sys.exit(main(["train", "-c", {str(TOY)!r}, "--out", "run", "-o", *{ENDLESS!r}]))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=60)
    assert done.returncode == 128 + numbers[0] and "Nothing was raised." in done.stdout
    assert done.stderr.splitlines()[-1].startswith(said) and "Traceback" not in done.stderr
