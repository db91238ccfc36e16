"""How well a model answers a set of prompts."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polysem import _checks, _seeds, _threads
from polysem._watching import answers
from polysem.prompts import Prompts, as_prompts

# The most numbers in one intermediate tensor. It bounds memory and suits a processor's cache.
_BLOCK = 2**20


@dataclass(frozen=True)
class Evaluation:
    """Means over a set of prompts.

    Attributes:
        error: The 0-1 loss. An output of exactly zero counts as an error.
        loss: The logistic loss, without the penalty on the weights.
        correct_attention: The total attention on the demos that have the query's sign. It is
            NaN if the prompts have no ``signs`` or the model has no ``attend``.
    """

    error: float
    loss: float
    correct_attention: float


def evaluate(model: nn.Module, prompts: Prompts) -> Evaluation:
    """Score a model on prompts, in blocks, in evaluation mode and without changing it."""
    if not isinstance(model, nn.Module):
        raise TypeError(_checks.refusal("model", "a torch.nn.Module", model))
    test = TestSet(as_prompts("prompts", prompts), model)
    with testing(model):
        means = test.means(lambda function: function(model))
    return Evaluation(*(mean.item() for mean in means.values()))


@contextmanager
def testing(model: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while: dropout is off, and a test leaves no trace on training."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad(), _seeds.torch_stream(0, "testing"):
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def logistic_loss(margin: Tensor) -> Tensor:
    return nn.functional.softplus(-margin, threshold=40)


class TestSet:
    """Prompts made ready to be scored many times: each distinct one is kept once."""

    def __init__(self, prompts: Prompts, model: nn.Module) -> None:
        self.size, threads = len(prompts), torch.get_num_threads()
        with _threads.limited():
            prompts, self.counts = _distinct(prompts)
            self.prompts = prompts = prompts.to(next(model.parameters(), prompts.x))
        signs, label = prompts.signs, prompts.label[:, None]
        self.agrees = (signs == label).to(label) if signs is not None else label * math.nan
        self.widest = max(*prompts.x.shape[1:], prompts.y.shape[2], getattr(model, "width", 1))
        work = min(len(prompts), _BLOCK // self.widest) * sum(W.numel() for W in model.parameters())
        self.threads = threads if work >= _threads.LARGE else 1

    @cached_property
    def trial(self) -> list[Tensor]:
        """Words and labels of one test prompt, and of a random one that rules out a coincidence."""
        normal, x, y = _seeds.stream(0, "trial").standard_normal, self.prompts.x, self.prompts.y
        return [torch.cat([part[:1], part.new_tensor(normal(part[:1].shape))]) for part in (x, y)]

    def means(self, call: Callable[[Any], dict[str, Tensor]], n_runs: int = 1) -> dict[str, Tensor]:
        """The means over all prompts. `call` applies a function to the model, or to each model."""
        with _threads.limited(self.threads):
            return self.mean_of([call(partial(self._scored, at)) for at in self.blocks(n_runs)])

    def blocks(self, n_runs: int = 1, size: int = 0) -> list[slice]:
        # Smaller blocks would spend their time on W_Qᵀ W_K instead of on the prompts.
        least = max(32, min(self.prompts.x.shape[2], 1024))
        size = size or max(_BLOCK // (n_runs * self.widest), least)
        return [slice(start, start + size) for start in range(0, len(self.prompts), size)]

    def mean_of(self, sums: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        return {name: torch.stack([s[name] for s in sums]).sum(0) / self.size for name in sums[0]}

    def _scored(self, block: slice, model: nn.Module) -> dict[str, Tensor]:
        output, attention = answers(model, self.prompts.x[block], self.prompts.y[block])
        if output.shape != self.prompts.label[block].shape:
            raise ValueError(_checks.refusal("the model's output", "of shape (n,)", output.shape))
        return self.sums(block, output, attention)

    def sums(self, block: slice, output: Tensor, attention: Tensor | None) -> dict[str, Tensor]:
        """Totals over one block of prompts, whose axis is the last of `output`."""
        margin = self.prompts.label[block] * output
        correct = (
            margin * math.nan if attention is None else (attention * self.agrees[block]).sum(-1)
        )
        per_prompt = {
            "test_error": ~(margin > 0),  # so that zero and NaN are errors
            "test_loss": logistic_loss(margin),
            "correct_attention": correct,
        }
        counts = self.counts[block]
        return {name: (v.cpu().double() * counts).sum(-1) for name, v in per_prompt.items()}


def _distinct(prompts: Prompts) -> tuple[Prompts, Tensor]:
    """Each distinct prompt and how often it occurs. Without noise there are few."""
    n = len(prompts)
    if len(prompts.x.flatten(1).sum(1).unique()) > n / 4:
        return prompts, torch.ones(n)
    parts = (prompts.x, prompts.y, prompts.label, prompts.signs)
    rows = torch.cat([part.reshape(n, -1) for part in parts if part is not None], dim=1)
    raw = rows.detach().cpu().view(torch.uint8).numpy()
    _, first, counts = np.unique(
        raw.view(f"V{raw.shape[1]}"), return_index=True, return_counts=True
    )
    return prompts[first], torch.from_numpy(counts)
