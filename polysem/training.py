"""Algorithm 1, and the two functions that run it and keep its history."""

from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from polysem import _seeds, _threads
from polysem._history import History, Run, joined
from polysem._runs import Plan
from polysem.evaluation import logistic_loss
from polysem.prompts import PromptDistribution, Prompts, Sampler


def algorithm_1(
    model: nn.Module,
    batches: Iterable[Any],
    batch_loss: Callable[[Any, Any], Tensor],
    step_size: Callable[[int], float],
    weight_decay: float,
    stop: Callable[[int], bool] = lambda t: False,
) -> None:
    """SGD with weight decay, until ``stop(t)`` or the last batch."""
    for t, batch in enumerate(batches):
        if stop(t):
            return
        model.zero_grad()
        batch_loss(model, batch).backward()
        eta = step_size(t)
        with torch.no_grad():
            for W in model.parameters():
                if W.grad is not None:  # frozen weights stay
                    W.mul_(1 - eta * weight_decay).sub_(W.grad, alpha=eta)


def train(
    model: nn.Module,
    task: Sampler,
    test: Sampler | Prompts | None = None,
    steps: int = 100,
    batch_size: int = 16,
    weight_decay: float = 0.002,
    gamma: float = 10_000,
    n_test: int = 5000,
    eval_every: int = 1,
    stop_at: float | None = None,
    seed: int = 0,
    *,
    step_size: float | None = None,
    loss: Callable[[Tensor], Tensor] = logistic_loss,
    measure: Callable[[Any], Mapping[str, Tensor]] | None = None,
    progress: bool | None = None,
) -> History:
    """Train a model in place by :func:`algorithm_1`, and return its history.

    Each call starts the step-size schedule and the batches afresh. After an interrupt or a
    ``FloatingPointError``, which means divergence, the model holds its last sound weights.

    Args:
        model: A :class:`Transformer`, or any module for which ``model(x, y)`` has shape ``(n,)``.
            Frozen and unused parameters neither learn nor decay. It is tested in evaluation mode.
        task: The training distribution: any object with ``sample(n, seed=...)``.
        test: The test distribution, or the test prompts themselves; ``None`` means ``task``.
        steps: The number of mini-batch steps.
        batch_size: The number of fresh prompts in each step.
        weight_decay: The strength of the penalty on the weights.
        gamma: Step ``t`` has size ``2 / (weight_decay * (gamma + t))``.
        n_test: How many test prompts to draw, once.
        eval_every: The steps between records. The first and last step are always recorded.
        stop_at: Stop at the first step, recorded or not, with a test error of at most this.
        seed: Fixes the batches, the test prompts and the model's own draws, such as dropout's.
        step_size: A constant step size in place of the schedule; it allows ``weight_decay=0``.
        loss: Each prompt's training loss as a function of its margin, ``label * output``.
        measure: A function from the model to a dictionary of tensors, which join each record.
            A record that lacks one of its names holds NaN there.
        progress: Whether a long run shows a progress bar; ``None`` means only in a terminal.

    Returns:
        Arrays with an entry for each record. ``step`` counts the updates so far. ``train_loss``
        is the loss on the coming batch, without the penalty. ``test_error``, ``test_loss`` and
        ``correct_attention`` are as in :class:`Evaluation`.

        A :class:`Transformer` on a :class:`PromptDistribution` also gets the maxima in Figure 2,
        taken over :func:`coefficients` and 32 fixed noise vectors: ``max_alpha_QK``,
        ``max_beta_QK``, ``max_tau_QK``, ``max_rho_QK``, ``max_noise_QK``, ``max_alpha_O``,
        ``max_beta_O`` (of absolute values), ``max_rho_O`` and ``max_noise_O``. A maximum over
        no directions is 0.
    """
    settings = dict(locals())
    history = train_many([settings.pop("model")], **settings)
    return {name: array[0] for name, array in history.items()}


def train_many(
    models: Iterable[nn.Module],
    task: Sampler,
    test: Sampler | Prompts | None = None,
    steps: int = 100,
    batch_size: int = 16,
    weight_decay: float = 0.002,
    gamma: float = 10_000,
    n_test: int = 5000,
    eval_every: int = 1,
    stop_at: float | None = None,
    seed: int = 0,
    *,
    step_size: float | None = None,
    loss: Callable[[Tensor], Tensor] = logistic_loss,
    measure: Callable[[Any], Mapping[str, Tensor]] | None = None,
    progress: bool | None = None,
) -> History:
    """Train many models of one architecture in place, with the arguments of :func:`train`.

    Each model gets its own batches, and all share one test set. On a :class:`PromptDistribution`
    the first run is the one that :func:`train` gives, and adding models changes no earlier run.
    Models that differ in their tensors alone are stacked, which is much quicker; ``loss`` and
    ``measure`` then run under ``torch.vmap``, and may not call ``.item()`` or branch on a value.
    Models with hooks, random draws or other state of their own train one by one. Runs go in
    blocks: an interrupt or a divergence leaves the later blocks untrained.

    Returns:
        The arrays of :func:`train` with shape ``(model, record)``. A run that meets ``stop_at``
        repeats its last record, so ``history["step"][:, -1]`` says when each one stopped.
    """
    given = SimpleNamespace(**locals())

    def train_from(start: int) -> tuple[dict[int, History], Any]:
        with Run(plan, start) as run, _seeds.torch_stream(seed, "draws", start):
            batches = run.batches()
            algorithm_1(run.module, batches, run.batch_loss, plan.step_size, plan.decay, run.stop)
        return run.records, run.ends

    with _seeds.torch_stream(seed, "set-up"), _threads.Workers() as pool, torch.enable_grad():
        plan = Plan(given, pool)
        n, large = len(plan.models), plan.batch_size * plan.n_weights >= _threads.LARGE
        # Stacks train side by side only where they share none of the caller's objects.
        stock = type(task) is PromptDistribution and loss is logistic_loss and not measure
        each: Any = pool.each if stock and 1 < plan.stack < n else map
        with _threads.limited(pool.count if large else 1), plan.bar:
            return joined(list(each(train_from, range(0, n, plan.stack))), plan.eval_every)
