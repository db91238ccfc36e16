"""The runs that a call asks for: their checked settings, and the stacks that they train in."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.model_zoo import tqdm  # type: ignore[attr-defined]  # tqdm, or a stand-in

from polysem import _checks, _seeds, _threads
from polysem._watching import Operations, description, tensors
from polysem.evaluation import TestSet
from polysem.learnt import figure_2_curves
from polysem.prompts import as_prompts


class Plan:
    def __init__(self, given: Any, pool: _threads.Workers) -> None:
        self.models, self.seed, self.pool = _checks.models(given.models), given.seed, pool
        self.task, model = given.task, self.models[0]
        if not hasattr(task := given.task, "sample"):
            raise TypeError(_checks.refusal("task", "an object with sample(n, seed=...)", task))
        self.steps = _checks.integer("steps", given.steps, 0)
        self.batch_size = _checks.integer("batch_size", given.batch_size)
        self.eval_every = _checks.integer("eval_every", given.eval_every)
        self.decay = _checks.number("weight_decay", given.weight_decay)
        self.gamma = _checks.number("gamma", given.gamma, strict=True)
        eta, stop_at, measure = given.step_size, given.stop_at, given.measure
        self.eta = None if eta is None else _checks.number("step_size", eta, strict=True)
        if not (self.eta or self.decay):
            allowed = "above 0, since the schedule divides by it, unless step_size is given"
            raise ValueError(_checks.refusal("weight_decay", allowed, self.decay))
        self.stop_at = None if stop_at is None else _checks.number("stop_at", stop_at, 0, 1)
        self.test_every = self.eval_every if stop_at is None else 1
        self.measure = None if measure is None else _checks.function("measure", measure)
        self.loss = _checks.loss(given.loss, self.batch_size)
        n_test = _checks.integer("n_test", given.n_test)
        if hasattr(test := task if given.test is None else given.test, "sample"):
            test = test.sample(n_test, seed=_seeds.next_seed(_seeds.stream(self.seed, "test")))
        self.test = TestSet(as_prompts("test", test), model)
        self.curves = figure_2_curves(model, task)
        self.n_weights, few = sum(W.numel() for W in model.parameters()), self.test.prompts[:2]
        self.block = self._block_size() if self.models[1:] else 1
        self.stack = self.block if self.block > 1 and _can_stack(self.models, few.x, few.y) else 1
        shown = getattr(sys.stderr, "isatty", bool)() if given.progress is None else given.progress
        total = self.steps * len(self.models)
        self.bar = tqdm(total=total, desc="Training", unit="step", delay=3, disable=not shown)

    def _block_size(self) -> int:
        """How many runs share a draw from the task. What a seed gives rests on this recipe."""
        prompt = as_prompts("task.sample(n)", self.task.sample(1, seed=0))
        per_prompt = prompt.x.numel() + prompt.y.numel() + getattr(self.models[0], "width", 0)
        return min(max(2**20 // (self.n_weights + self.batch_size * per_prompt), 1), 1024)

    def step_size(self, t: int) -> float:
        return self.eta or 2 / (self.decay * (self.gamma + t))


class Stack(nn.Module):
    """Runs the first model's code once, on copies of everyone's tensors along a leading axis."""

    def __init__(self, models: list[nn.Module]) -> None:
        super().__init__()
        caller: Any = nn.ModuleList(models[:1])  # lets functional_call run any function
        caller.forward = lambda function, *rows: function(models[0], *rows)
        groups = zip(*(tensors(model).values() for model in models))
        stacks = [nn.Parameter(torch.stack(g).detach(), g[0].requires_grad) for g in groups]
        self.stacks, self.named = nn.ParameterList(stacks), dict(zip(tensors(caller), stacks))
        self.call: Any = lambda W, *rows: torch.func.functional_call(caller, W, rows)

    def forward(self, function: Callable[..., Any], *own: Tensor) -> Any:
        return torch.vmap(lambda W, *rows: self.call(W, function, *rows))(self.named, *own)


def _can_stack(models: list[nn.Module], x: Tensor, y: Tensor) -> bool:
    """Whether the models are alike, and a rehearsal on a copy shows nothing that a stack loses."""
    first = description(models[0])
    if any(description(model) != first for model in models[1:]):
        return False
    try:
        twin = copy.deepcopy(models[0])
        before, held = description(twin), tensors(twin)
        with Operations() as seen:
            twin(x, y)
        kept = description(twin) == before and all(t is held[n] for n, t in tensors(twin).items())
        Stack([twin, twin])(lambda model: model(x, y)).sum().backward()
    except Exception:  # a real fault shows again when the models train alone
        return False
    # Under vmap no tensor seems to need a gradient, so a hook behind that test would be lost.
    return kept and {"requires_grad", "grad_fn"}.isdisjoint(seen.names)
