"""What a run on a card says once about its settings, from the trace of its step."""

from collections.abc import Iterator
from dataclasses import replace

from readers.sizes import format_bytes
from zoo.engine.precision import Precision, best_half_type
from zoo.experiment import Experiment
from zoo.memory.estimator import Estimator, Setup

# On a GPU their gradients are added up atomically, and so in any order. No flag of Paddle's changes that.
_UNREPEATABLE = frozenset({"bilinear_interp", "nearest_interp", "roi_align", "gather"})


def card_notes(config: Experiment, estimator: Estimator, setup: Setup, size: int, accumulating: bool) -> Iterator[str]:
    if config.train.amp == "off" and (half := best_half_type()):
        note = f"Training in float32. train.amp=auto would use {half} on the card's tensor cores, which is often faster"
        if estimator.untraceable:  # it would take real steps to say more
            yield f"{note}."
        else:
            mixed = replace(setup, precision=Precision(half, level=config.train.amp_level))
            yield f"{note}, in about {format_bytes(estimator.training(size, mixed, accumulating).peak_bytes)}."
    graphs = estimator.graphs(size, True, setup)
    if config.gpu.channels_last and graphs and not graphs[0].is_channels_last:
        yield (
            "gpu.channels_last has no effect here: it needs gpu.tune, no train.to_static, and a model of images or "
            "features whose classes all set supports_channels_last = True."
        )
    if config.gpu.deterministic:
        used = {op.name for graph in graphs for op in graph.operators}
        if names := sorted(name for name in _UNREPEATABLE if f"{name}_grad" in used):
            yield (
                f"Warning: gpu.deterministic cannot cover this model's {', '.join(names)}, whose gradients a GPU adds "
                "up in any order, so runs may still differ a little."
            )
