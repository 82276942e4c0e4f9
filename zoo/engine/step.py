"""The one training step, which training, memory probing and benchmarking all call."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import paddle
from paddle import Tensor, nn

from readers.dataset import Batch, num_rows
from readers.order import Stream, generator
from zoo.architecture import Inputs, Stateful, Update
from zoo.distributed.compression import Compression, check_optimizer
from zoo.distributed.exchange import Carry, Contribution, Exchange, Share, Total, add_by_name
from zoo.distributed.group import Ranks
from zoo.engine import tuning
from zoo.engine.divergence import ExplosionLimit, SkipCause, StepResult
from zoo.engine.microbatch import MEMORY_REMEDIES, CarriedState, MicroBatches
from zoo.engine.optimizer import Optimizer
from zoo.engine.passes import UpdatePass, always_sparse, checked_updates, model_to_train
from zoo.engine.precision import LossScale, Precision
from zoo.errors import ConfigError, SetupError
from zoo.runs.ema import MovingAverage
from zoo.runs.weights import named_tensors, running_statistics, to_arrays
from zoo.runtime import compat
from zoo.runtime.statistics import Statistics, without_frozen
from zoo.task import AnyTask

T = TypeVar("T")
Terms = dict[str, float]
_Around = Callable[[], AbstractContextManager[None]]


def seed_paddle(stream: Stream, seed: int, step: int = 0, rank: int = 0, position: int = 0) -> None:
    """`position` is that of an update in its step."""
    seeds = generator(stream, seed, step, rank).integers(1, 2**31, size=position + 1)
    paddle.seed(int(seeds[position]))


def build_model(task: AnyTask) -> nn.Layer:
    seed_paddle(Stream.INIT, task.config.seed)
    return model_to_train(task)


@dataclass(frozen=True)
class _StepData:
    batch: Batch | None  # None if this rank has no sample
    index: int
    share: Share
    carry: Carry  # as the step found it


def _snapshot(state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """An array that is read-only and no view cannot change, so a large state need not be copied in every step."""
    return {name: x.copy() if x.flags.writeable or not x.flags.owndata else x for name, x in state.items()}


class _Undo:
    """Made before an update's passes. Calling it takes back all that they have changed."""

    def __init__(self, optimizer: Optimizer, statistics: Statistics, parts: Mapping[str, Stateful]) -> None:
        self._optimizer = optimizer
        self._live = statistics
        self.statistics = statistics.copy()
        self._states = [(part, _snapshot(to_arrays(part.state()))) for part in parts.values()]

    def __call__(self) -> None:
        self._optimizer.drop_gradients()
        self._live.restore(self.statistics)
        for part, state in self._states:
            part.load_state(_snapshot(state))


class Step:
    def __init__(
        self,
        task: AnyTask,
        model: nn.Layer,
        micro_batches: MicroBatches,
        precision: Precision,
        ranks: Ranks | None = None,
    ) -> None:
        train = task.config.train
        self.task = task
        self.model = model
        self.micro_batches = micro_batches
        self.precision = precision
        self.ranks = ranks or Ranks()
        self.updates = checked_updates(task)
        self._passes = [
            UpdatePass(task, model, one, precision, train.recompute, train.to_static) for one in self.updates
        ]
        self.optimizers = {one.update.name: self._build_optimizer(one) for one in self._passes}
        self.sparse_tables = always_sparse(self._passes)
        self.notes = [note for one in self._passes for note in one.tables.notes]  # for the user, once
        self.loss_scale = LossScale(train.loss_scale, train.loss_scale_interval) if precision.name == "fp16" else None
        self.limit = ExplosionLimit(train.explosion_factor)
        self.ema = MovingAverage(model, train.ema, tuning.is_wanted(task), self.sparse_tables) if train.ema else None
        self.rank_state = task.architecture.training_state()
        self._carried = CarriedState()  # of the whole batch, on every rank
        self._statistics = Statistics(without_frozen(running_statistics(model), model))
        self._exchanges = self._build_exchanges()
        self.compressions: dict[str, Compression] = {
            name: one.reducer.compression for name, one in self._exchanges.items() if one.reducer.compression
        }
        self._prefetch: Callable[[], None] = lambda: None
        self.is_half_done = False  # some weights have changed, and others have yet to
        self._unchecked: _StepData | None = None

    def _build_optimizer(self, update_pass: UpdatePass) -> Optimizer:
        config = update_pass.update.optimizer or self.task.config.optimizer
        is_tuned = tuning.is_wanted(self.task)
        is_fused = is_tuned and tuning.on_gpu()
        own = (update_pass.parameters, update_pass.update.layers, update_pass.tables.gradients)
        return Optimizer(self.model, config, is_tuned, is_fused, *own)

    def _build_exchanges(self) -> dict[str, Exchange]:
        """One for each update, or none on one process."""
        config = self.task.config.distributed
        exchanges = {}
        for one in self._passes:
            name = one.update.name
            optimizer = self.optimizers[name].config
            if config.compression == "dgc":
                check_optimizer(optimizer)
            if self.ranks.size > 1:
                exchanges[name] = Exchange(
                    self.ranks, self.model, self._statistics, one.parameters, config, optimizer, one.tables.gradients
                )
        return exchanges

    @property
    def carry(self) -> Carry:
        return self._carried.tensors

    def shared_state(self) -> dict[str, Stateful]:
        """All that changes in training and is the same on every rank, besides the model."""
        parts: dict[str, Stateful] = {"carry": self._carried, "explosion_limit": self.limit}
        for name, optimizer in self.optimizers.items():
            parts["optimizer" if name == "main" else f"optimizer.{name}"] = optimizer
        if self.loss_scale is not None:
            parts["loss_scale"] = self.loss_scale
        if self.ema is not None:
            parts["ema"] = self.ema
        return parts

    def saved_weights(self) -> dict[str, Tensor]:
        """The model's tensors, or with `train.ema` their averages."""
        return named_tensors(self.model) | (self.ema.averages() if self.ema else {})

    @property
    def can_save_alone(self) -> bool:
        """Whether this rank can check and save the state without the others, after a failure."""
        needs_others = self.ranks.size > 1 and bool(self.rank_state or self.compressions)
        return not (needs_others or self.is_half_done)

    def averaged_weights(self) -> AbstractContextManager[None]:
        """Inside the block, the model holds the weights that a checkpoint does."""
        return nullcontext() if self.ema is None else self.ema.applied()

    def overlap(self, prefetch: Callable[[], None]) -> None:
        """On a GPU, call `prefetch` while the GPU is busy with the backward pass."""
        if tuning.on_gpu() and self.task.config.gpu.tune:
            self._prefetch = prefetch

    def __call__(
        self, batch: Batch | None, index: int, lr: float | Mapping[str, float], share: Share | None = None
    ) -> StepResult:
        """Run each update that is due. One whose loss or gradient is bad changes nothing, and ends the step.

        Randomness is derived from the seed and `index`, so a redone or resumed step is the same step.
        `lr` is one rate, or one for each update. `share` is needed if `batch` is only a part of the step's batch.
        """
        if share is None:
            assert batch is not None
            share = Share(np.arange(num_rows(batch)), num_rows(batch), 1.0, self.task.architecture.loss_weights(batch))
        if share.starts_epoch:
            self._carried.tensors = {}
        if share.is_empty:
            return StepResult(skipped="no readable sample")
        self.model.train()
        rates = lr if isinstance(lr, Mapping) else dict.fromkeys(self.optimizers, lr)
        result = self._run_updates(_StepData(batch, index, share, self.carry), rates)
        if self.ema is not None and self.is_half_done and not result.skipped:
            self.ema.update()
        self.is_half_done = False
        if self.loss_scale is not None and result.skipped == "overflow":
            self.loss_scale.overflowed()
        elif self.loss_scale is not None and not result.skipped:
            self.loss_scale.succeeded()
        return result

    def recheck(self) -> tuple[int, Terms] | None:
        """The index of the last step that changed the weights, and its losses on this rank's rows with the new ones.

        None if that step has been checked already. Nothing changes.
        """
        data = self._unchecked
        if data is None or data.batch is None:
            return None
        self.model.train()
        terms: Terms = {}
        for update_pass in self._due(data.index):
            with self._undoable(update_pass.update) as undo:
                terms |= self._fit(update_pass, data.batch, partial(self._forward_only, update_pass, data), undo)
                undo()
        self._unchecked = None
        return data.index, {name: value / data.share.fraction for name, value in self._losses(terms).items()}

    def _due(self, index: int) -> list[UpdatePass]:
        return [one for one in self._passes if (index + 1) % one.update.every == 0]

    def _losses(self, terms: Terms) -> Terms:
        return {name: value for name, value in terms.items() if name not in self.task.architecture.logged_terms}

    @property
    def _scale(self) -> float:
        return self.loss_scale.value if self.loss_scale else 1.0

    def _run_updates(self, data: _StepData, rates: Mapping[str, float]) -> StepResult:
        all_terms: Terms = {}
        norms = {}
        next_carry: Carry = {}
        largest_loss = 0.0
        skipped = None
        for update_pass in self._due(data.index):
            name = update_pass.update.name
            with self._undoable(update_pass.update) as undo:
                whole_batch = self._on_all_ranks if self._exchanges else self._on_one_process
                terms, scaled_norm, carry = whole_batch(update_pass, data, undo)
                norms[name] = scaled_norm / self._scale
                if repeated := terms.keys() & all_terms.keys():
                    raise ConfigError(f"Two of the model's updates have the term `{min(repeated)}`; rename one.")
                all_terms |= terms
                next_carry |= carry
                loss = sum(self._losses(terms).values())
                if skipped := self._skip_cause(self.optimizers[name], loss, norms[name]):
                    undo()
                    if name in self.compressions:
                        self.compressions[name].discard()
                    break
            self._apply(name, norms[name], rates[name])
            self._unchecked = data
            largest_loss = max(largest_loss, abs(loss))
        losses = self._losses(all_terms)
        logged = {name: value for name, value in all_terms.items() if name not in losses}
        result = StepResult(losses, logged, norms, skipped)
        if norms and not result.is_bad:
            self._carried.tensors = next_carry
        if losses and not skipped:
            self.limit.add(largest_loss, result.gradient_norm)
        return result

    @contextmanager
    def _undoable(self, update: Update) -> Iterator[_Undo]:
        """An error in the block undoes its passes."""
        undo = _Undo(self.optimizers[update.name], self._statistics, self.rank_state)
        try:
            yield undo
        except BaseException:
            undo()
            raise

    def _on_one_process(self, update_pass: UpdatePass, data: _StepData, undo: _Undo) -> Total:
        def attempt() -> Total:
            own = self._gradients(update_pass, data)
            own_norm = self.optimizers[update_pass.update.name].gradient_norm()
            self._prefetch()
            # The update's only transfer to the host.
            *values, norm = paddle.stack([*own.terms.values(), own_norm]).numpy().tolist()
            return Total(dict(zip(own.terms, values, strict=True)), norm, own.carry)

        assert data.batch is not None
        return self._fit(update_pass, data.batch, attempt, undo)

    def _on_all_ranks(self, update_pass: UpdatePass, data: _StepData, undo: _Undo) -> Total:
        exchange = self._exchanges[update_pass.update.name]
        measure = self.optimizers[update_pass.update.name].gradient_norm
        is_redone = False
        while True:
            exchange.begin(data.index, self._scale, is_redone)
            own = Contribution() if data.batch is None else self._own_rows(update_pass, data, undo)
            exchange.send_rest(data.share.fraction, undo.statistics)
            self._prefetch()
            total, size = exchange.finish(own, data.share, self.micro_batches.size, undo.statistics, measure)
            # All take the size of a rank that ran out of memory, so the one number in a checkpoint repeats the run.
            self.micro_batches.size = size
            if total is not None:
                is_finite = all(map(math.isfinite, self._losses(total.terms).values()))
                return total if is_finite else Total(total.terms, math.nan, {})
            undo()
            is_redone = True

    def _own_rows(self, update_pass: UpdatePass, data: _StepData, undo: _Undo) -> Contribution:
        """If memory runs out it only halves the micro-batch, since the ranks must begin again together."""
        exchange = self._exchanges[update_pass.update.name]
        has_run_out = False

        def attempt() -> Contribution:
            with exchange.synchronising():
                own = self._gradients(update_pass, data, exchange.reducer.last_backward)
            exchange.send_rest(data.share.fraction, undo.statistics)
            return own

        def unless_run_out() -> Contribution:
            return Contribution(is_void=True) if has_run_out else self._tuned(update_pass, attempt, undo)

        def give_up() -> None:
            nonlocal has_run_out
            has_run_out = True
            undo()

        assert data.batch is not None
        return self.micro_batches.fit(data.batch, unless_run_out, give_up)

    def _fit(self, update_pass: UpdatePass, batch: Batch, attempt: Callable[[], T], undo: Callable[[], None]) -> T:
        """`attempt()`, repeated from a clean state if memory runs out or the optimised kernels cannot be used."""
        return self.micro_batches.fit(batch, partial(self._tuned, update_pass, attempt, undo), undo)

    def _tuned(self, update_pass: UpdatePass, attempt: Callable[[], T], undo: Callable[[], None]) -> T:
        def applied() -> T:
            with update_pass.applied():
                return attempt()

        return tuning.run(self.model, self.task, True, applied, undo, update_pass.update.second_order)

    def _each(self, update: Update, data: _StepData, next_carry: Carry) -> Iterator[Inputs]:
        assert data.batch is not None
        seed_paddle(Stream.STEP, self.task.config.seed, data.index, self.ranks.rank, self.updates.index(update))
        return self.micro_batches.each(data.batch, data.share.own(data.carry), next_carry)

    def _forward_only(self, update_pass: UpdatePass, data: _StepData) -> Terms:
        def values(inputs: Inputs) -> Terms:
            # Gradients stay on, since a loss such as a gradient penalty takes them itself.
            return {name: term.numpy().item() for name, term in update_pass.forward(inputs, data.share.weights).items()}

        return add_by_name(map(values, self._each(update_pass.update, data, {})))

    def _gradients(self, update_pass: UpdatePass, data: _StepData, around_last: _Around = nullcontext) -> Contribution:
        """`around_last` is for the backward pass of the last micro-batch."""
        assert data.batch is not None
        count = len(self.micro_batches.parts(data.batch))
        totals: dict[str, Tensor] = {}
        carry: Carry = {}
        for number, inputs in enumerate(self._each(update_pass.update, data, carry), 1):
            around = around_last if number == count else nullcontext
            for name, term in self._backward(update_pass, inputs, data.share.weights, around).items():
                totals[name] = totals[name] + term if name in totals else term
        return Contribution(totals, data.share.whole(carry))

    def _backward(
        self, update_pass: UpdatePass, inputs: Inputs, weights: Mapping[str, float], around: _Around
    ) -> dict[str, Tensor]:
        terms = update_pass.forward(inputs, weights)
        with around():
            update_pass.backward(terms, self._scale)
        return {name: term.detach().astype("float32").reshape([]) for name, term in terms.items()}

    def _skip_cause(self, optimizer: Optimizer, loss: float, norm: float) -> SkipCause | None:
        if not math.isfinite(loss) or (not math.isfinite(norm) and self._scale == 1):
            return "non-finite"
        if abs(loss) > self.limit.loss:
            return "exploding"
        if not math.isfinite(norm):
            return "overflow"
        if norm > self.limit.gradient_norm and not optimizer.config.clip_norm:
            return "exploding"
        return None

    def _apply(self, name: str, norm: float, lr: float) -> None:
        optimizer = self.optimizers[name]
        compression = self.compressions.get(name)
        self.is_half_done = True
        try:
            optimizer.prepare(0.0 if compression else norm, self._scale)  # with compression, each rank has clipped
            with (
                compression.committing(optimizer.state()) if compression else nullcontext(),
                self.ema.following(optimizer.sparse_rows()) if self.ema else nullcontext(),
            ):
                optimizer.update(lr)
        except Exception as error:
            if not compat.is_out_of_memory(error):
                raise
            # A smaller micro-batch would free nothing here.
            raise SetupError(
                f"Out of memory in the optimiser's update. Free some memory, or {MEMORY_REMEDIES}."
            ) from None
        optimizer.drop_gradients()
