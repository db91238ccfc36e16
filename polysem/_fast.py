"""A shortcut to the test set's curves. Without it only the time changes."""

from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from polysem._runs import Plan
from polysem._watching import Operations, answers

# What the stock model does. With any other list, a rare prompt could be treated differently.
_STOCK = """is_complex is_floating_point to ndim shape shape __getitem__ __getitem__ T
linalg_multi_dot __getitem__ linalg_vecdot transpose softmax transpose contiguous clone is_complex
is_floating_point to shape shape einsum T matmul relu_ matmul"""
_STEPS, _PROMPTS, _TILE = 8, 576, 64  # a task, and the prompts whose products fit the cache
_STRETCH = 128  # steps between fresh starts, so that rounding errors cannot pile up


class Shortcut:
    """Tests by formulas, while the models are seen to obey them. The scores come afresh from
    M = W_Qᵀ W_K, or for one large model from the few directions in which a step moved M."""

    def __init__(self, module: Any, model: Any, plan: Plan) -> None:
        self.model, self.stacked, self.plan, self.test = model, module is not model, plan, plan.test
        self.each = module if self.stacked else lambda function: function(model)
        self.waiting, self.owed, self.images = list[Any](), list[Any](), list[Tensor]()

    def pays(self) -> bool:
        x, plan, dim = self.test.prompts.x, self.plan, self.test.prompts.x.shape[2]
        named = all(torch.is_tensor(getattr(self.model, n, 0)) for n in ("W_Q", "W_K", "W_O", "r"))
        precise = x.is_cpu and x.element_size() >= 4 and not torch.is_autocast_enabled("cpu")
        large = self.stacked or plan.test_every * (4 * plan.batch_size + 64) < dim
        return named and precise and large and max(dim, 64) <= len(x)

    def fills(self, record: dict[str, Any], t: int, due: bool) -> bool:
        """Whether `record` gets the test means. Other threads may write them a few steps later."""
        stock = self.pays() and bool(self.each(partial(_acts_as_stock, self.test.trial)).all())
        if not (move := stock and self.images and t % _STRETCH and self._move(t)):
            self._hand_over(wait=True)
            self.images = []
        if change := move or (stock and due and self._afresh()):
            self.waiting += [(record, *change, *self.each(lambda f: (f.W_O.clone(), f.r.clone())))]
            at_once = t == self.plan.steps or self.plan.stop_at is not None
            if at_once or not move or len(self.waiting) == _STEPS:
                self._hand_over(wait=at_once)
        return bool(change)

    def _afresh(self) -> tuple[float, Tensor]:
        torch.empty(8_000_000)  # after freeing this much, glibc spares each step its page faults
        self.scores = torch.zeros_like(self.test.prompts.x[:, 1:, 0])
        if not self.stacked:  # Figure 2's directions, and two random ones that check each step
            curves, witnesses = self.plan.curves, self.test.trial[0][1, -2:]
            self.rows = torch.cat([curves.rows.to(witnesses), witnesses]) if curves else witnesses
            self.images = [self.rows @ W.T for W in (self.model.W_Q, self.model.W_K)]
        return 0.0, self.each(lambda f: f.W_K.T @ f.W_Q)

    def _move(self, t: int) -> tuple[float, Tensor, Tensor] | None:
        """M became ``decay M + left.T @ right``, if B prompts gave each matrix a step of rank B."""
        W_Q, W_K, eta, moves = self.model.W_Q, self.model.W_K, self.plan.step_size(t - 1), []
        for W, image in zip((W_Q, W_K), self.images):
            decay, gradient = (1, 0 * W) if W.grad is None else (1 - eta * self.plan.decay, W.grad)
            right = torch.linalg.qr(gradient[: self.plan.batch_size].T).Q.T  # B rows span the rest
            image.addmm_(self.rows @ right.T, left := -eta * right @ gradient.T, beta=decay)
            if not _close(image[-2:], self.rows[-2:] @ W.T):
                return None
            moves.append((decay, left, right))
        (decay_Q, left_Q, right_Q), (decay_K, left_K, right_K) = moves
        left = torch.cat([right_Q, left_K @ W_Q - (left_K @ left_Q.T) @ right_Q])
        return decay_Q * decay_K, left, torch.cat([left_Q @ W_K, right_K])

    def _hand_over(self, wait: bool) -> None:
        """Write the means that were under way, and start on the steps that wait."""
        if self.owed:
            records, sums = self.owed.pop()
            for name, means in self.test.mean_of(list(sums)).items():
                for record, part in zip(records, means.chunk(len(records))):
                    record[name] = part.numpy()
        if self.waiting:
            (records, decays, *parts), self.waiting = zip(*self.waiting), []
            *factors, W_O, r = map(torch.cat if self.stacked else torch.stack, parts)
            # Stacks keep the workers busy, and a task in their queue would hold on to its factors.
            each, size = (map, 0) if self.stacked else (self.plan.pool.each, _PROMPTS)
            task = partial(self._sums, decays, factors, W_O, r)
            self.owed.append((records, each(task, self.test.blocks(len(r), size))))
        if wait and self.owed:
            self._hand_over(wait)

    @torch.no_grad()
    def _sums(self, decays: Any, factors: Any, W_O: Tensor, r: Tensor, at: slice) -> Any:
        scores = _scores(self.test.prompts.x[at], factors)
        for moves, decay in zip(scores.unbind(1), decays):  # a fresh start has decay 0
            self.scores[at] = moves.add_(self.scores[at], alpha=decay)
        return self.test.sums(at, *_read_out(scores, self.test.prompts.y[at], W_O, r))


def _acts_as_stock(trial: list[Tensor], model: Any) -> Tensor:
    """Whether the formulas below are the model's."""
    with torch.random.fork_rng(devices=[]), Operations() as seen:
        found: Any = answers(model, *trial)
    if seen.names != _STOCK.split() or found[1] is None:
        return torch.tensor(False)
    scores = _scores(trial[0], [model.W_Q[None], model.W_K[None]])
    output, attention = _read_out(scores, trial[1], model.W_O[None], model.r[None])
    return _close(found[0], output) & _close(found[1], attention)


def _scores(x: Tensor, factors: list[Tensor]) -> Tensor:
    """Scores ``(n, k, L)`` for k steps or models, from Mᵀ, or A and B such that M = Aᵀ B."""
    tiles = torch.einsum("nd,kcd->knc", x[:, -1], factors[0]).split(_TILE, dim=1)
    probes = (reduce(torch.matmul, factors[1:], tile).transpose(0, 1) for tile in tiles)
    return torch.cat([probe @ demos.mT for demos, probe in zip(x[:, :-1].split(_TILE), probes)])


def _read_out(scores: Tensor, y: Tensor, W_O: Tensor, r: Tensor) -> list[Tensor]:
    """Outputs ``(k, n)`` and attention ``(k, n, L)``."""
    attention = scores.permute(2, 0, 1).softmax(dim=0).permute(1, 2, 0).contiguous()
    tiles = zip(attention.split(3 * _TILE), y.split(3 * _TILE))  # narrower products run slowly
    outputs = [r[:, None] @ (W_O @ (a @ labels).permute(1, 2, 0)).relu_() for a, labels in tiles]
    return [torch.cat(outputs, dim=2)[:, 0], attention.transpose(0, 1)]


def _close(a: Tensor, b: Tensor) -> Tensor:
    return torch.le((a - b).norm(), 200 * torch.finfo(b.dtype).eps * b.norm())
