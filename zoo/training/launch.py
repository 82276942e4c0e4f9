"""Starting a training job. Every rank reads the data, and rank 0 also opens the run folder and the checkpoint.

All checks run before anything is written to the folder.
"""

import gc
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from readers.dataset import Data, Description
from readers.errors import some
from readers.ledger import Ledger
from readers.subwords.vocabulary import require_tokenizers
from zoo.config import differences, load_config, override
from zoo.data import new_ledger, read_as_before, training_data
from zoo.distributed.group import Ranks, join
from zoo.distributed.placement import Placement
from zoo.errors import ConfigError, SetupError
from zoo.experiment import Experiment
from zoo.families import task_type
from zoo.pretrained.settings import kept_on_resuming, settings_from
from zoo.pretrained.source import Source, find_source
from zoo.runs import checkpoint, run_folder
from zoo.runs.checkpoint import STATE, WEIGHTS, Checkpoint, Checkpoints
from zoo.runs.resume import check_resumable, check_same_recipe, corrections_to, kept_reader_settings
from zoo.runs.run_folder import RunFolder
from zoo.runs.skips import SkipPolicy
from zoo.runtime import cpu, devices
from zoo.runtime.console import Console
from zoo.training.job import Job
from zoo.training.supervisor import supervise

# Settings that may differ between the machines of one job.
_PER_MACHINE = ("device", "cpu.", "data.path", "data.workers", "data.prefetch", "data.cache", "train.memory_limit")


def check_nproc(nproc: int) -> None:
    if type(nproc) is not int or nproc < 1:
        raise ConfigError(f"--nproc is {nproc!r}; expected a number of processes, 1 or more.")


def train(job: Job, nproc: int = 1) -> Path:
    """Train into the job's folder, or a new one under runs/, and return it."""
    devices.require_paddle()
    if task_type(job.config.task).takes_subwords:
        require_tokenizers()
    placement = Placement.from_environment()
    check_nproc(nproc)
    if nproc > 1 and placement.size > 1:
        raise ConfigError("--nproc cannot be used under Paddle's launcher, which starts the processes; leave it out.")
    if nproc > 1 or job.config.distributed.max_restarts:
        return supervise(job, nproc, placement, Console(job.quiet).say)
    return train_rank(job, placement)


def train_rank(
    job: Job,
    placement: Placement,
    on_folder: Callable[[Path], None] = lambda folder: None,
    on_abort: Callable[[BaseException], None] | None = None,
) -> Path:
    config = job.config
    with join(placement, config.distributed.timeout_s, on_abort) as ranks, ExitStack() as stack:
        console = Console(job.quiet or not ranks.is_first, ranks.tick)
        _check_same_config(config, ranks)
        held, found = stack.enter_context(_claimed(job, console)) if ranks.is_first else (None, None)
        shared = Path(ranks.broadcast(held and os.fspath(held)))
        folder = held or shared
        on_folder(shared)
        source, changes = _start(job, found, console) if ranks.is_first else (None, {})
        if changes := ranks.broadcast(changes):
            config = override(config, changes)
        data, ledger = _data(config, found, ranks, console, stack)
        for line in data.lines():
            console.say(line)
        policy = _skip_policy(config, data, ledger, found, ranks, console)
        device = devices.start(config.device, cpu.share_of(config.cpu, placement.local_size), placement.device_index)
        from zoo.training.assembly import assemble

        def alert(text: str) -> None:
            speaker = console if ranks.is_first else Console(job.quiet, ranks.tick)
            speaker.say(f"Rank {ranks.rank}: {text}" if ranks.size > 1 else text)

        try:
            start = found or source
            assemble(config, data, ledger, policy, folder, start, device, ranks, console, alert).run(folder, alert)
        finally:
            on_folder(Path(folder))
            gc.collect()  # Paddle's layers hold cycles, and a notebook would keep every model until the next sweep
            cpu.return_freed_memory()
    return Path(folder)


def _skip_policy(
    config: Experiment,
    data: Data[Description],
    ledger: Ledger | None,
    found: Checkpoint | None,
    ranks: Ranks,
    console: Console,
) -> SkipPolicy:
    """Rejects a resume with other settings or data. Files that were lost since count as skipped samples."""
    policy = SkipPolicy(data, config.data, found.manifest.progress.skipped_samples if found else {}, console.say)
    if found is not None:
        check_resumable(found, config, data, console.say)
        policy.admit_files(ledger.lost if ledger else {})
    policy.skipped = ranks.broadcast(policy.skipped)
    return policy


def _start(job: Job, found: Checkpoint | None, console: Console) -> tuple[Source | None, dict[str, Any]]:
    """A new run's starting weights, and the settings that come with them or that a resumed run keeps."""
    config = job.config
    if found is not None:
        manifest = found.manifest
        corrections = corrections_to(manifest.config, manifest.progress.recipe_revision, config, str(found.folder))
        for one in corrections:
            console.say(
                f"The recipe's {one.key} is now {one.new}. This run started before that change, and keeps {one.old}."
            )
        kept = kept_on_resuming(manifest.config, config, job.set_keys)
        kept |= kept_reader_settings(manifest.config, config)
        return None, kept | {one.key: one.old for one in corrections}
    if not config.model.pretrained:
        return None, {}
    source = find_source(config.model.pretrained, console)
    return source, settings_from(source, config, job.set_keys, console.say, for_training=True)


def _check_same_config(config: Experiment, ranks: Ranks) -> None:
    first, *others = ranks.all_gather(config.model_dump(mode="json"))
    for rank, other in enumerate(others, 1):
        if keys := [key for key in differences(first, other) if not key.startswith(_PER_MACHINE)]:
            raise ConfigError(f"Ranks 0 and {rank} differ in {some(keys)}; give every machine the same config.")


@contextmanager
def _claimed(job: Job, console: Console) -> Iterator[tuple[RunFolder, Checkpoint | None]]:
    """The locked folder, and the checkpoint to start from."""
    named = None
    out = job.out
    resume = job.resume
    if isinstance(resume, Path):
        named = checkpoint.find(resume, None if resume.name == "best" else "latest", console.say, (WEIGHTS, STATE))
        out, resume = _folder_for(named, out)
    elif resume and out is None:
        out = run_folder.newest_run(job.name)
    if out is not None:
        run_folder.check_usable(out, resume)
    with run_folder.claim(out, job.name, resume, console.say) as folder:
        yield folder, named or (_latest(Path(folder), job, console) if resume else None)


def _data(
    config: Experiment, found: Checkpoint | None, ranks: Ranks, console: Console, stack: ExitStack
) -> tuple[Data[Description], Ledger | None]:
    """One rank on each machine checks the files, and the others then find its results in the cache.

    On resuming, the first rank goes ahead of all, since only it knows what the lost files held.
    """
    read = partial(training_data, config, console, resumed=_shared_vocabulary(config, found, ranks))
    data = None
    ledger = None
    if found is not None:
        data, ledger = read_as_before(read, config, found, stack)
    rows = ranks.broadcast(ledger.used if ledger else [])
    if ranks.placement.local_rank:
        ranks.barrier()
    if data is None:
        ledger = new_ledger(config, lambda: rows)
        data = stack.enter_context(read(ledger))
    if not ranks.placement.local_rank:
        ranks.barrier()
    if ranks.size > 1:
        description = hashlib.sha256(ascii(data.description.model_dump(mode="json")).encode()).hexdigest()
        seen = ranks.all_gather([description, {name: split.fingerprint for name, split in data.splits.items()}])
        if others := [rank for rank in range(ranks.size) if seen[rank] != seen[0]]:
            raise SetupError(
                f"Rank {some(others)} found different data from rank 0. Compare the output of `zoo check` on their "
                "machines, and give each machine the same files."
            )
    return data, ledger


def _shared_vocabulary(config: Experiment, found: Checkpoint | None, ranks: Ranks) -> str | None:
    """The vocabulary of a resumed run. The pretrained weights that it came from may no longer exist."""
    if not task_type(config.task).takes_subwords:
        return None
    own: str | None = ranks.broadcast(found and found.manifest.description.get("tokenizer"))
    return own


def _folder_for(named: Checkpoint, out: Path | None) -> tuple[Path | None, bool]:
    """A run's newest checkpoint continues in place. An older one branches off, leaving the later steps alone."""
    home = named.run_folder
    is_newest = checkpoint.is_run(home) and Checkpoints(home).steps()[:1] == [named.manifest.progress.step]
    return (home, True) if is_newest and (out is None or out.resolve() == home.resolve()) else (out, False)


def _latest(folder: Path, job: Job, console: Console) -> Checkpoint | None:
    config = job.config
    found = Checkpoints(folder).latest((WEIGHTS, STATE), console.say)
    if found is None:
        if checkpoint.is_run(folder):
            old = load_config(folder).model_dump(mode="json")
            uncorrected = {one.key: one.old for one in corrections_to(old, 0, config, str(folder))}
            kept = kept_on_resuming(old, config, job.set_keys) | uncorrected
            check_same_recipe(old, override(config, kept), str(folder), console.say, [])
        console.say(f"{folder} has no checkpoint to resume, so training starts at step 0.")
    return found
