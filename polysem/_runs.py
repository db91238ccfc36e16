"""Many models as one module, so that one step of Algorithm 1 trains them all."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from polysem._watching import Operations, description, tensors


class Stack(nn.Module):
    """Runs the first model's code once, on copies of everyone's tensors along a leading axis."""

    def __init__(self, models: list[nn.Module]) -> None:
        super().__init__()
        caller: Any = nn.ModuleList(models[:1])  # lets functional_call run any function
        caller.forward = lambda function, *rows: function(models[0], *rows)
        groups = zip(*(tensors(model).values() for model in models))
        stacks = [nn.Parameter(torch.stack(g).detach(), g[0].requires_grad) for g in groups]
        self.stacks, self.named = nn.ParameterList(stacks), dict(zip(tensors(caller), stacks))
        self.call = partial(torch.func.functional_call, caller)

    def forward(self, function: Callable[..., Any], *own: Tensor) -> Any:
        return torch.vmap(lambda W, *rows: self.call(W, (function, *rows)))(self.named, *own)

    def copy_row(self, i: int, model: nn.Module) -> None:
        for tensor, stack in zip(tensors(model).values(), self.named.values()):
            tensor.detach().copy_(stack.detach()[i])


def can_stack(models: list[nn.Module], x: Tensor, y: Tensor) -> bool:
    """Whether the models are alike, and a rehearsal shows nothing that a stack would lose."""
    first = description(models[0])
    if any(description(model) != first for model in models[1:]):
        return False

    def rehearse(model: nn.Module) -> Any:
        before = tensors(model)
        with Operations() as seen:
            output = model(x, y)
        rebound = any(t is not before.get(name) for name, t in tensors(model).items())
        # Under vmap no tensor seems to need a gradient, so a hook behind that test would be lost.
        return None if rebound or {"requires_grad", "grad_fn"} & set(seen.names) else output

    attributes = {module: dict(vars(module)) for module in models[0].modules()}
    try:
        Stack(models[:2])(rehearse).sum().backward()
        return description(models[0]) == first
    except Exception:  # a real fault shows again when the models train alone
        return False
    finally:
        for module, saved in attributes.items():
            module.__dict__ = saved
