"""Loads an export. The task's exported methods run its graphs, and all other code is the same as for a run."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

import numpy as np
from paddle import Tensor, nn

from readers.dataset import num_rows
from readers.errors import some
from readers.settings import DataConfig
from zoo.config import differences, from_values
from zoo.engine.evaluate import Predictor
from zoo.engine.microbatch import MicroBatches
from zoo.errors import ConfigError, ExportError
from zoo.experiment import Experiment
from zoo.exporting.engines import checked_engine
from zoo.exporting.manifest import NEXT_STATE, STATE, Export, Signature
from zoo.exporting.runners import GraphFailure, GraphRunner
from zoo.graphs import Exported
from zoo.inference import LoadedModel, stored_task
from zoo.runtime import cpu
from zoo.runtime.console import Console
from zoo.runtime.upload import to_tensor
from zoo.task import AnyTask, Inputs

Call = Callable[[Inputs], dict[str, np.ndarray]]
_MAX_SAMPLES = 32  # at a time, since there are no layers to plan the memory from


def fed_arrays(signature: Signature, inputs: Inputs) -> dict[str, np.ndarray]:
    """A graph's inputs. A recurrent state that is not in `inputs.carry` yet starts as zeros."""
    arrays = {name: inputs.host[name] for name in signature.inputs if name in inputs}
    for name, port in signature.inputs.items():
        if name not in arrays:
            if NEXT_STATE + name.removeprefix(STATE) not in signature.outputs:
                raise ExportError(
                    f"task: the exported graph reads `{name}`, which these inputs lack; "
                    "leave it out of the `example` in the task's `graphs`, and export again."
                )
            state = inputs.carry.get(name.removeprefix(STATE))
            shape = [num_rows(inputs.host), *map(int, port.shape[1:])]
            arrays[name] = np.zeros(shape, port.dtype) if state is None else state.numpy()
    return arrays


def run_graph(runner: GraphRunner, inputs: Inputs) -> dict[str, np.ndarray]:
    return runner(fed_arrays(runner.signature, inputs))


class _GraphCall:
    """Runs a graph on the engine that it was checked on, and on the plain one once that has failed."""

    def __init__(self, export: Export, name: str, threads: int, say: Callable[[str], None]) -> None:
        self._start = partial(GraphRunner, export, name, threads)
        self._say = say
        self._runner = self._start(checked_engine(export, name))

    def __call__(self, inputs: Inputs) -> dict[str, np.ndarray]:
        runner = self._runner
        arrays = fed_arrays(runner.signature, inputs)
        try:
            return runner(arrays)
        except GraphFailure as error:
            if runner.engine == "plain":
                raise
            self._say(f"The export fails with oneDNN: {error.cause}. It continues without oneDNN.")
        self._runner = self._start("plain")
        return self._runner(arrays)


def _as_method(call: Call, model: Exported, inputs: Inputs) -> dict[str, Tensor]:
    results = {}
    for name, values in call(inputs).items():
        if name.startswith(NEXT_STATE):
            inputs.carry[name.removeprefix(NEXT_STATE)] = to_tensor(values)
        else:
            results[name] = to_tensor(values)
    return results


def predictor(task: AnyTask, calls: Mapping[str, Call], say: Callable[[str], None]) -> Predictor:
    """This instance of the task predicts through `calls` from now on."""
    task.use_graphs({name: partial(_as_method, call) for name, call in calls.items()})
    config = task.config
    size = config.train.micro_batch_size
    if size == "auto":
        size = _MAX_SAMPLES * task.count(task.architecture.synthetic_batch(1, training=False))
    stand_in = cast(nn.Layer, Exported())  # it has what `Predictor` asks of a model, and rejects all else
    return Predictor(task, stand_in, MicroBatches(task, size, say))


def _is_common(key: str) -> bool:
    """Whether a setting is one that all tasks have, and that the engine reads."""
    section, _, name = key.partition(".")
    if section == "data":
        return name in DataConfig.model_fields
    field = Experiment.model_fields.get(section)
    return field is not None and (not name or name in getattr(field.annotation, "model_fields", ()))


def _check_settings(export: Export, task: AnyTask) -> None:
    exported = from_values(export.manifest.config, str(export.folder)).model_dump(mode="json")
    graphs = task.architecture.graphs()
    if set(graphs) != set(export.manifest.graphs):
        raise ExportError(
            f"{export.folder} holds {some(export.manifest.graphs)}, but the task {task.config.task} now runs "
            f"{some(graphs)}; use the task that it was exported with, or export the run again."
        )
    for key, (old, _) in differences(exported, task.config.model_dump(mode="json")).items():
        for graph in graphs.values():
            is_named = any(f"{key}.".startswith(f"{prefix}.") for prefix in graph.settings or ())
            if is_named or (graph.settings is None and not _is_common(key)):
                raise ConfigError(
                    f"-o {key}: {export.folder} has the value {old} built in; export the run again with this override."
                )


def load(export: Export, config: Experiment, console: Console) -> LoadedModel:
    if config.task != export.manifest.config["task"]:
        raise ConfigError("-o task: an export's task cannot change; remove the override.")
    task = stored_task(config, export.manifest.description)
    is_network = task.may_be_network(config.architecture_name) and not export.manifest.has_own_architecture
    if is_network and task.network_architecture is not None:  # the graph replaces the user's class, which may be absent
        task.architecture = task.build_architecture(task.network_architecture)
    _check_settings(export, task)
    threads = cpu.num_threads(config.cpu)
    calls = {name: _GraphCall(export, name, threads, console.say) for name in export.manifest.graphs}
    ready = predictor(task, calls, console.say)
    ready.is_recurrent = any(
        name.startswith(NEXT_STATE) for graph in export.manifest.graphs.values() for name in graph.outputs
    )
    trained_on = export.manifest.trained_on or export.manifest.config["data"]
    return LoadedModel(ready, export.folder, export.manifest.step, console, trained_on=trained_on)
