"""What was learnt: the weights, measured along the dictionary's directions."""

from typing import Any

import torch
from torch import Tensor

from polysem import _checks, _seeds, _threads
from polysem.dictionary import Dictionary
from polysem.model import Transformer
from polysem.prompts import PromptDistribution

# How many complement directions, and how many noise vectors, the weights are measured on.
_N_PROBES = 32


@_threads.limited()
def coefficients(model: Transformer, dictionary: Dictionary) -> dict[str, Tensor]:
    """Measure the weights along the concept, semantic, irrelevant and complement directions.

    The complement is represented by fixed random orthogonal directions: 32, or as many as fit.

    Returns:
        ``alpha_Q``, ``beta_Q``, ``tau_Q`` and ``rho_Q`` hold ``v @ W_Q @ v / (v @ v)`` for each
        ``v`` in ``a``, ``b``, ``nu`` and the complement of the words; the names that end in
        ``_K`` hold the same for ``W_K``. ``alpha_O``, ``beta_O`` and ``rho_O`` have a row for each
        neuron: its products with ``c``, with ``d``, and with complement directions as long as
        a label feature.
    """
    if not isinstance(model, Transformer):
        raise TypeError(_checks.refusal("model", "a Transformer", model))
    if not isinstance(dictionary, Dictionary):
        raise TypeError(_checks.refusal("dictionary", "a Dictionary", dictionary))
    if (dictionary.word_dim, dictionary.label_dim) != (model.word_dim, model.label_dim):
        raise ValueError(f"dictionary must fit {model!r}, but it is {dictionary!r}")
    axes = _Axes(dictionary)
    units = axes.units.to(model.W_O)
    return axes.measure([units @ W.detach().T for W in (model.W_Q, model.W_K)], model.W_O.detach())


class _Axes:
    """Unit directions among the words, and directions at their own length among the labels."""

    def __init__(self, words: Dictionary) -> None:
        self.words = {
            "alpha": words.a,
            "beta": words.b,
            "tau": words.nu,
            "rho": _complement(words.M),
        }
        self.units = torch.nn.functional.normalize(torch.cat(list(self.words.values())), dim=1)
        label_norm = (words.c + words.d).norm(dim=1).mean()
        self.labels = {"alpha": words.c, "beta": words.d, "rho": label_norm * _complement(words.Q)}

    def measure(self, images: Any, W_O: Tensor) -> dict[str, Tensor]:
        """The coefficients, from the units' images under W_Q and W_K."""
        result, sizes = dict[str, Tensor](), [len(axes) for axes in self.words.values()]
        for letter, image in zip("QK", images):
            diagonal = (image * self.units.to(image)).sum(-1).split(sizes)
            result |= {f"{name}_{letter}": part for name, part in zip(self.words, diagonal)}
        return result | {f"{name}_O": W_O @ axes.to(W_O).T for name, axes in self.labels.items()}


def _complement(columns: Tensor) -> Tensor:
    """Orthonormal rows, orthogonal to every column."""
    span = columns[:, columns.any(dim=0)].detach().cpu().double()
    extra = _seeds.stream(0, "complement").standard_normal((len(span), _N_PROBES))
    basis: Tensor = torch.linalg.qr(torch.hstack([span, torch.from_numpy(extra)])).Q
    return basis[:, span.shape[1] :].T.to(columns)


class Figure2Curves:
    """The maxima in panels (iii) and (iv) of Figure 2. A maximum over nothing is 0."""

    def __init__(self, dictionary: Dictionary, noise: float) -> None:
        generator = _seeds.stream(0, "noise probes")
        word_noise, self.label_noise = (
            noise * torch.from_numpy(generator.standard_normal((_N_PROBES if noise else 0, dim)))
            for dim in (dictionary.word_dim, dictionary.label_dim)
        )
        self.axes = _Axes(dictionary)
        self.rows = torch.cat([self.axes.units, word_noise.to(self.axes.units)])

    def __call__(self, model: Transformer, images: list[Tensor]) -> dict[str, Tensor]:
        """`images` start with those of `rows` under W_Q and W_K, or are empty if not known."""
        images = images or [self.rows.to(W) @ W.T for W in (model.W_Q, model.W_K)]
        n, noise = len(self.axes.units), slice(len(self.axes.units), len(self.rows))
        found = self.axes.measure([image[:n] for image in images], model.W_O)
        curves = {
            f"{name}_QK": found[f"{name}_Q"] * found[f"{name}_K"]
            for name in ("alpha", "beta", "tau", "rho")
        } | {
            "noise_QK": (images[0][noise] * images[1][noise]).sum(-1),
            "alpha_O": found["alpha_O"],
            "beta_O": found["beta_O"].abs(),
            "rho_O": found["rho_O"],
            "noise_O": model.W_O @ self.label_noise.to(model.W_O).T,
        }
        return {f"max_{name}": v.amax() if v.numel() else v.sum() for name, v in curves.items()}


@_threads.limited()
def figure_2_curves(model: object, task: object) -> Figure2Curves | None:
    """The curves, if the model has the paper's three matrices and the task its dictionary."""
    if not (isinstance(model, Transformer) and isinstance(task, PromptDistribution)):
        return None
    words = task.dictionary
    shapes = [getattr(getattr(model, f"W_{x}", 0), "shape", ()) for x in "QKO"]
    whole = shapes[0] == shapes[1] == 2 * (words.word_dim,) and shapes[2][1:] == (words.label_dim,)
    return Figure2Curves(words, task.noise) if whole else None
