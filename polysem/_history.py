"""A run as Algorithm 1 sees it: its batches and loss, when it stops, and its history."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from torch import Tensor, nn

from polysem import _checks, _fast, _seeds
from polysem._runs import Plan, Stack
from polysem._watching import tensors
from polysem.evaluation import testing
from polysem.prompts import as_prompts

History = dict[str, np.ndarray]
_NAMES = ("step", "train_loss", "test_error", "test_loss", "correct_attention")


class Run(AbstractContextManager[Any]):
    """Follows the caller's own model, or a stack. All that it records has an axis over runs."""

    def __init__(self, plan: Plan, start: int) -> None:
        self.plan, self.start, self.models = plan, start, plan.models[start : start + plan.stack]
        self.module: Any = Stack(self.models) if self.models[1:] else self.models[0]
        self.t, self.ends = 0, np.full(len(self.models), min(plan.steps, 2**62))
        self.records, self.sound = dict[int, History](), dict[str, Tensor]()
        self.shortcut = _fast.Shortcut(self.module, self.models[0], plan)

    def __exit__(self, error: object, *_: object) -> None:
        self.plan.pool.closed |= bool(error)
        for name, tensor in tensors(self.module).items() if error else ():
            tensor.detach().copy_(self.sound.get(name, tensor))
        self._retire(self.ends >= self.t)
        self.module.zero_grad()

    def batches(self) -> Iterator[list[Tensor]]:
        plan, row = self.plan, self.start % self.plan.block  # a draw serves a block, stacked or not
        seeds = _seeds.stream(plan.seed, "batches", first := self.start - row)
        sample, n = plan.task.sample, plan.batch_size * min(plan.block, len(plan.models) - first)
        while not plan.pool.closed:
            drawn = as_prompts("task.sample(n)", sample(n, seed=_seeds.next_seed(seeds)), n)
            parts = (p.unflatten(0, (-1, plan.batch_size)) for p in (drawn.x, drawn.y, drawn.label))
            self.batch = [p[row : row + plan.stack].to(plan.test.prompts.x) for p in parts]
            yield self.batch
            plan.bar.update(len(self.models))

    def map(self, function: Callable[..., dict[str, Tensor]], *own: Tensor) -> Any:
        """Stack ``function(model, *rows)``, where each model gets its own row of each of `own`."""
        if self.models[1:]:
            return self.module(function, *own)
        return {name: v[None] for name, v in function(self.module, *(r[0] for r in own)).items()}

    def batch_loss(self, module: nn.Module, batch: list[Tensor]) -> Any:
        """The sum over runs, so that each descends its own mean loss."""
        loss = self.plan.loss
        found = self.map(lambda f, x, y, sign: {"train_loss": loss(sign * f(x, y)).mean()}, *batch)
        if not found["train_loss"][self.ends >= self.t].isfinite().all():
            raise FloatingPointError(
                f"Training diverged at step {self.t}: a loss is not finite. "
                "The weights are those from before that step. Try a smaller step size."
            )
        self._write(found)
        # Running statistics can overflow before the loss does.
        spoilt = {name for name, t in module.named_buffers() if not t.isfinite().all()}
        self.sound |= {n: t.detach().clone() for n, t in tensors(module).items() if n not in spoilt}
        return found["train_loss"].sum()

    def stop(self, t: int) -> bool:
        """Test the models if that is due, keep the record, and apply the stopping rule."""
        plan, self.t, self.record = self.plan, t, {"step": np.full(len(self.models), t)}
        if not (due := t % plan.test_every == 0 or t == plan.steps) and not self.shortcut.images:
            return False
        with testing(self.models[0]):
            if not self.shortcut.fills(self.record, t, due) and due:
                self._write(plan.test.means(self.map, len(self.models)))
            if plan.stop_at is not None:
                self.ends[(self.record["test_error"] <= plan.stop_at) & (self.ends > t)] = t
            if t % plan.eval_every == 0 or t in self.ends:
                self.records[t] = self.record
                self._write(self.map(self._measured))
            if done := bool(t == self.ends.max()):
                self.batch_loss(self.module, self.batch)  # as a test, since no step follows
        if t == 0 and plan.stop_at is None:
            n, each = plan.steps // plan.eval_every + 1, self.record.values()
            _checks.fits(f"A history of {n} records", n * sum(3 * v.nbytes + 128 for v in each))
        self._retire(self.ends == t)
        return done

    def _retire(self, which: np.ndarray) -> None:
        """Hand stacked models their weights. Their rows train on, unheeded."""
        for i in np.flatnonzero(which) if self.models[1:] else ():
            for tensor, stack in zip(tensors(self.models[i]).values(), self.module.stacks):
                tensor.detach().copy_(stack.detach()[i])

    def _measured(self, model: Any) -> dict[str, Tensor]:
        curves = self.plan.curves(model, self.shortcut.images) if self.plan.curves else {}
        found = self.plan.measure(model) if self.plan.measure else {}
        return curves | _checks.measurements(found, taken={*curves, *_NAMES})

    def _write(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            self.record[name] = _checks.as_numpy(value)
            if (shape := self.records.get(0, {}).get(name, value).shape) != value.shape:
                raise ValueError(f"measure must keep {name!r} in the shape {shape[1:]}")


def joined(runs: list[tuple[dict[int, History], np.ndarray]], every: int) -> History:
    """Arrays ``(run, record, ...)`` from records and last steps. A run repeats its last record."""
    shapes = {n: v.shape[1:] for run, _ in runs for r in run.values() for n, v in r.items()}
    last = max(ends.max() for _, ends in runs)
    columns = {name: list[Any]() for name in (*_NAMES, *shapes)}
    for records, ends in runs:
        steps = np.minimum([*range(0, last, every), last], ends[:, None])
        at = np.searchsorted(list(records), steps), np.arange(len(ends))[:, None]
        for name, shape in shapes.items():
            blank = np.full((len(ends), *shape), np.nan)
            columns[name].append(np.stack([r.pop(name, blank) for r in records.values()])[at])
    return {name: np.concatenate(columns.pop(name)) for name in list(columns)}
