"""The arguments of `train`, checked, and the test set and step sizes that follow from them."""

from typing import Any

from polysem import _checks, _seeds, _threads
from polysem.evaluation import TestSet
from polysem.learnt import figure_2_curves
from polysem.prompts import as_prompts


class Plan:
    def __init__(self, model: Any, given: Any, pool: _threads.Workers) -> None:
        self.task, self.seed, self.pool = given.task, given.seed, pool
        if not hasattr(task := given.task, "sample"):
            raise TypeError(_checks.refusal("task", "an object with sample(n, seed=...)", task))
        self.steps = _checks.integer("steps", given.steps, 0)
        self.batch_size = _checks.integer("batch_size", given.batch_size)
        self.eval_every = _checks.integer("eval_every", given.eval_every)
        self.weight_decay = _checks.number("weight_decay", given.weight_decay)
        self.gamma = _checks.number("gamma", given.gamma, strict=True)
        eta, stop_at, measure = given.step_size, given.stop_at, given.measure
        self.eta = None if eta is None else _checks.number("step_size", eta, strict=True)
        if not (self.eta or self.weight_decay):
            allowed = "above 0, since the schedule divides by it, unless step_size is given"
            raise ValueError(_checks.refusal("weight_decay", allowed, self.weight_decay))
        self.stop_at = None if stop_at is None else _checks.number("stop_at", stop_at, 0, 1)
        self.measure = None if measure is None else _checks.function("measure", measure)
        self.loss = _checks.loss(given.loss, self.batch_size)
        n_test = _checks.integer("n_test", given.n_test)
        if hasattr(test := task if given.test is None else given.test, "sample"):
            test = test.sample(n_test, seed=_seeds.next_seed(_seeds.stream(self.seed, "test")))
        self.test = TestSet(as_prompts("test", test), model)
        self.curves = figure_2_curves(model, task)

    def step_size(self, t: int) -> float:
        return self.eta or 2 / (self.weight_decay * (self.gamma + t))
