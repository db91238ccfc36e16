"""A run as Algorithm 1 sees it: its loss, when it stops, and the history that it leaves."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from polysem import _checks, _fast
from polysem._plan import Plan
from polysem._runs import Stack
from polysem._watching import tensors
from polysem.evaluation import testing

History = dict[str, NDArray[Any]]
_NAMES = ("step", "train_loss", "test_error", "test_loss", "correct_attention")


class Run(AbstractContextManager[Any]):
    """Follows the caller's own model, or a stack. All that it records has an axis over runs."""

    def __init__(self, models: list[nn.Module], plan: Plan) -> None:
        self.models, self.plan, self.records = models, plan, dict[int, History]()
        self.module: Any = Stack(models) if models[1:] else models[0]
        self.live, self.ends = np.ones(len(models), bool), np.zeros(len(models), np.int64)
        self.sound, self.batch = dict[str, Tensor](), list[Tensor]()
        self.shortcut = _fast.Shortcut(self.module, plan)

    def __exit__(self, error: object, *_: object) -> None:
        for name, tensor in tensors(self.module).items() if error else ():
            tensor.detach().copy_(self.sound.get(name, tensor))
        self.plan.pool.closed |= bool(error)
        self._retire(self.live)
        self.module.zero_grad()

    def map(self, function: Callable[..., dict[str, Tensor]], *own: Tensor) -> Any:
        """Stack ``function(model, *rows)``, where each model gets its own row of each of `own`."""
        if self.models[1:]:
            return self.module(function, *own)
        return {name: v[None] for name, v in function(self.module, *(r[0] for r in own)).items()}

    def batch_loss(self, module: nn.Module, batch: list[Tensor]) -> Any:
        """The sum over runs, so that each descends its own mean loss."""
        loss = self.plan.loss
        found = self.map(lambda f, x, y, sign: {"train_loss": loss(sign * f(x, y)).mean()}, *batch)
        if not found["train_loss"][self.live].isfinite().all():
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
        plan, self.t, self.record = self.plan, t, History()
        images = self.shortcut.follow(t, self.record)
        if not (due := t % plan.eval_every == 0 or t == plan.steps) and plan.stop_at is None:
            return False
        with testing(self.models[0]):
            if images is None:
                quick = self.models[1:] and _fast.stack_means(self.module, self.models[0], plan)
                self._write(quick or plan.test.means(self.map, len(self.models)))
            good = plan.stop_at is not None and self.record["test_error"] <= plan.stop_at
            stopping = self.live & (good | (t == plan.steps))
            if due or stopping.any():
                self.records[t], self.ends[stopping] = self.record, t
                self._write(self.map(lambda model: self._measured(model, images)))
            if done := np.array_equal(stopping, self.live):
                self.batch_loss(self.module, self.batch)  # as a test, since no step follows
        if t == 0 and plan.stop_at is None:
            n, each = plan.steps // plan.eval_every + 1, self.record.values()
            _checks.fits(f"A history of {n} records", n * sum(3 * v.nbytes + 128 for v in each))
        self._retire(stopping)
        return done

    def _retire(self, which: NDArray[np.bool_]) -> None:
        """Hand stacked models their weights. Their rows train on, unheeded."""
        for i in np.flatnonzero(which) if self.models[1:] else ():
            self.module.copy_row(i, self.models[i])
        self.live = self.live & ~which

    def _measured(self, model: Any, images: Tensor | None) -> dict[str, Tensor]:
        curves = self.plan.curves(model, images) if self.plan.curves else {}
        found = self.plan.measure(model) if self.plan.measure else {}
        return curves | _checks.measurements(found, taken={*curves, *_NAMES})

    def _write(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            self.record[name] = _checks.as_numpy(value)
            if (shape := self.records.get(0, {}).get(name, value).shape) != value.shape:
                raise ValueError(f"measure must keep {name!r} in the shape {shape[1:]}")


def joined(runs: list[tuple[dict[int, History], NDArray[Any]]], every: int) -> History:
    """Arrays ``(run, record, ...)`` from records and last steps. A run repeats its last record."""
    shapes = {n: v.shape[1:] for run, _ in runs for r in run.values() for n, v in r.items()}
    last = max(ends.max() for _, ends in runs)
    columns = {name: list[Any]() for name in (*_NAMES, *shapes)}
    for records, ends in runs:
        columns["step"].append(steps := np.minimum([*range(0, last, every), last], ends[:, None]))
        at = np.searchsorted(list(records), steps), np.arange(len(ends))[:, None]
        for name, shape in shapes.items():
            blank = np.full((len(ends), *shape), np.nan)
            columns[name].append(np.stack([r.pop(name, blank) for r in records.values()])[at])
    return {name: np.concatenate(columns.pop(name)) for name in list(columns)}
