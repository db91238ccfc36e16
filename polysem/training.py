"""Algorithm 1, and the two functions that run it and keep its history."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from polysem import _checks, _seeds, _threads
from polysem._history import History, Run, joined
from polysem._plan import Plan
from polysem._progress import progress_bar
from polysem._runs import can_stack
from polysem.evaluation import logistic_loss
from polysem.prompts import PromptDistribution, Prompts, Sampler, as_prompts

# Weights and batches of one block of runs, in numbers. It decides which run gets which batch,
# so changing it changes what a seed gives in `train_many`.
_BLOCK_NUMBERS = 2**20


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
    given, models = SimpleNamespace(**locals()), _checks.models(models)
    with _seeds.torch_stream(seed, "set-up"), _threads.Workers() as pool:
        plan = Plan(models[0], given, pool)
        large = plan.batch_size * sum(W.numel() for W in models[0].parameters()) >= _threads.LARGE
        bar = progress_bar(plan.steps * len(models), progress)
        with _threads.limited(pool.count if large else 1), bar as advance:
            return _train(models, plan, advance)


def _train(models: list[nn.Module], plan: Plan, advance: Callable[[int], Any]) -> History:
    task, seed, test = plan.task, plan.seed, plan.test.prompts
    size = _block_size(models[0], task, plan.batch_size) if models[1:] else 1
    stride = size if size > 1 and can_stack(models, test.x[:2], test.y[:2]) else 1

    def batches(run: Run, start: int) -> Iterator[list[Tensor]]:
        first = start - start % size  # one draw serves a whole block, stacked or not
        seeds = _seeds.stream(seed, "batches", first)
        n = plan.batch_size * min(size, len(models) - first)
        while not plan.pool.closed:
            drawn = as_prompts("task.sample(n)", task.sample(n, seed=_seeds.next_seed(seeds)), n)
            parts = (p.unflatten(0, (-1, plan.batch_size)) for p in (drawn.x, drawn.y, drawn.label))
            run.batch = [p[start - first :][:stride].to(test.x) for p in parts]
            yield run.batch
            advance(len(run.models))

    def train_from(start: int) -> tuple[dict[int, History], Any]:
        run = Run(models[start : start + stride], plan)
        with run, _seeds.torch_stream(seed, "draws", start), torch.enable_grad():
            drawn, decay = batches(run, start), plan.weight_decay
            algorithm_1(run.module, drawn, run.batch_loss, plan.step_size, decay, run.stop)
        return run.records, run.ends

    # Stacks train side by side only where they share none of the caller's objects.
    stock = type(task) is PromptDistribution and plan.loss is logistic_loss and not plan.measure
    each: Any = plan.pool.each if stock and 1 < stride < len(models) else map
    return joined(list(each(train_from, range(0, len(models), stride))), plan.eval_every)


def _block_size(model: nn.Module, task: Sampler, batch_size: int) -> int:
    prompt = as_prompts("task.sample(n)", task.sample(1, seed=0))
    per_prompt = prompt.x.numel() + prompt.y.numel() + getattr(model, "width", 0)
    per_run = sum(weight.numel() for weight in model.parameters()) + batch_size * per_prompt
    return min(max(_BLOCK_NUMBERS // per_run, 1), 1024)
