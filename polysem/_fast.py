"""Shortcuts to the test set's curves. Without them only the time changes."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from polysem import _threads
from polysem._plan import Plan
from polysem._watching import Operations, answers
from polysem.evaluation import testing

# What the stock model does. With any other list, a rare prompt could be treated differently.
_STOCK = """is_complex is_floating_point to ndim shape shape __getitem__ __getitem__ T
linalg_multi_dot __getitem__ linalg_vecdot transpose softmax transpose contiguous clone is_complex
is_floating_point to shape shape einsum T matmul relu_ matmul"""
_STEPS, _PROMPTS, _TILE = 8, 512, 64  # a task, and the prompts whose products fit the cache
_STRETCH = 128  # steps between fresh starts, so that rounding errors cannot pile up


def pays(model: nn.Module, plan: Plan, stacked: bool = False) -> bool:
    x, every = plan.test.prompts.x, plan.eval_every if plan.stop_at is None else 1
    dim, weights = x.shape[2], [getattr(model, f"W_{letter}", None) for letter in "QK"]
    plain = all(type(W) is nn.Parameter and W.shape == (dim, dim) for W in weights)
    precise = x.is_cpu and x.element_size() >= 4 and not torch.is_autocast_enabled("cpu")
    large = max(dim, 64) <= len(x) and (stacked or every * (4 * plan.batch_size + 64) < dim)
    return plain and precise and large and hasattr(model, "W_O") and hasattr(model, "r")


def stack_means(each: Any, model: nn.Module, plan: Plan) -> dict[str, Tensor] | None:
    """Many small models meet the test prompts in one product. `each` maps over the models."""
    test, x, y = plan.test, plan.test.prompts.x, plan.test.prompts.y
    if not pays(model, plan, True) or not each(partial(_acts_as_stock, test.trial)).all():
        return None
    M, W_O, r = each(lambda f: (f.W_Q.T @ f.W_K, f.W_O, f.r))
    found = ((at, _scores(x[at], x[at, -1] @ M)) for at in test.blocks(len(M)))
    return test.mean_of([test.sums(at, *_read_out(scores, y[at], W_O, r)) for at, scores in found])


class Shortcut:
    """B prompts give W_Q and W_K gradients of rank B, so a step moves W_Qᵀ W_K by a matrix of
    rank 2 B. Other threads follow the test scores from its factors, while two checks hold."""

    def __init__(self, model: Any, plan: Plan) -> None:
        self.model, self.plan, self.test, self.following = model, plan, plan.test, False
        self.waiting, self.owed = list[Any](), list[Any]()

    def follow(self, t: int, record: dict[str, Any]) -> Tensor | None:
        """The curves' rows under W_Q and W_K, or None. `record` gets the test means later."""
        if t % _STRETCH == 0 and pays(self.model, self.plan):
            self._start(self.test.prompts.x)
        elif not self.following:
            return None
        with testing(self.model):
            if move := _acts_as_stock(self.test.trial, self.model) and self._move(t):
                self.waiting.append((record, *move, self.model.W_O.clone(), self.model.r.clone()))
        self.following = bool(move) and t < self.plan.steps and (t + 1) % _STRETCH != 0
        at_once = not self.following or self.plan.stop_at is not None
        if at_once or len(self.waiting) == _STEPS:
            self._hand_over()
        if at_once:
            self._hand_over()
        return self.images[:, :-2] if move else None

    def _start(self, x: Tensor) -> None:
        curves, witnesses = self.plan.curves, self.test.trial[0][1, -2:]
        self.rows = torch.cat([curves.rows.to(x), witnesses]) if curves else witnesses
        with _threads.limited(self.test.threads), torch.no_grad():
            self.images = torch.stack([self.rows @ W.T for W in (self.model.W_Q, self.model.W_K)])
            self.scores = _scores(x, (x[:, -1] @ (self.model.W_Q.T @ self.model.W_K))[None])[:, 0]

    def _move(self, t: int) -> tuple[float, Tensor, Tensor] | None:
        """W_Qᵀ W_K became decay W_Qᵀ W_K + left.T @ right, if each matrix moved in that way."""
        W_Q, W_K, B, moves = self.model.W_Q, self.model.W_K, self.plan.batch_size, []
        for W, image in zip((W_Q, W_K), self.images):
            decay, left, right = 1.0, 0 * W[:B], 0 * W[:B]
            if t % _STRETCH and W.grad is not None:  # B rows span the rest, or the check fails
                eta, right = self.plan.step_size(t - 1), torch.linalg.qr(W.grad[:B].T).Q.T
                decay, left = 1 - eta * self.plan.weight_decay, -eta * (W.grad @ right.T).T
            image.addmm_(self.rows @ right.T, left, beta=decay)
            if not _close(image[-2:], self.rows[-2:] @ W.T):
                return None
            moves.append((decay, left, right))
        (decay_Q, left_Q, right_Q), (decay_K, left_K, right_K) = moves
        left = torch.cat([right_Q, left_K @ W_Q - (left_K @ left_Q.T) @ right_Q])
        return decay_Q * decay_K, left, torch.cat([left_Q @ W_K, right_K])

    def _hand_over(self) -> None:
        """Write the means that were under way, and start on the steps that wait."""
        if self.owed:
            records, sums = self.owed.pop()
            for name, means in self.test.mean_of(list(sums)).items():
                for record, mean in zip(records, means.numpy()):
                    record[name] = mean[None]
        if self.waiting:
            (records, decays, *steps), self.waiting = zip(*self.waiting), []
            task = partial(self._sums, decays, [torch.stack(parts) for parts in steps])
            self.owed.append((records, self.plan.pool.each(task, self.test.blocks(size=_PROMPTS))))

    @torch.no_grad()
    def _sums(self, decays: Any, steps: list[Tensor], at: slice) -> dict[str, Tensor]:
        x, y, (left, right, W_O, r) = self.test.prompts.x[at], self.test.prompts.y[at], steps
        amounts = (left.flatten(0, 1) @ x[:, -1].T).unflatten(0, left.shape[:2]).mT
        tiles = zip(x.split(_TILE), amounts.split(_TILE, dim=1))
        scores = torch.cat([_scores(words, amount @ right) for words, amount in tiles])
        for moves, decay in zip(scores.unbind(1), decays):
            self.scores[at] = moves.add_(self.scores[at], alpha=decay)
        return self.test.sums(at, *_read_out(scores, y, W_O, r))


def _acts_as_stock(trial: list[Tensor], model: Any) -> Tensor:
    """Whether the formulas below are the model's."""
    with Operations() as seen:
        found: Any = answers(model, *trial)
    if seen.names != _STOCK.split() or found[1] is None:
        return torch.tensor(False)
    scores = _scores(trial[0], (trial[0][:, -1] @ model.W_Q.T @ model.W_K)[None])
    output, attention = _read_out(scores, trial[1], model.W_O[None], model.r[None])
    return _close(found[0], output) & _close(found[1], attention)


def _scores(x: Tensor, probes: Tensor) -> Tensor:
    """Scores ``(n, k, L)`` from probes ``(k, n, word_dim)``, for k steps or models."""
    return (x[:, :-1] @ probes.permute(1, 2, 0)).mT


def _read_out(scores: Tensor, y: Tensor, W_O: Tensor, r: Tensor) -> list[Tensor]:
    """Outputs ``(k, n)`` and attention ``(k, n, L)``."""
    attention = scores.permute(2, 0, 1).softmax(dim=0).permute(1, 2, 0).contiguous()
    tiles = zip(attention.split(_TILE), y.split(_TILE))
    outputs = [r[:, None] @ (W_O @ (a @ labels).permute(1, 2, 0)).relu_() for a, labels in tiles]
    return [torch.cat(outputs, dim=2)[:, 0], attention.transpose(0, 1)]


def _close(a: Tensor, b: Tensor) -> Tensor:
    return torch.le((a - b).norm(), 200 * torch.finfo(b.dtype).eps * b.norm())
