"""Whatever a reader does to the model, training does what a plain PyTorch loop would do."""

import copy
import inspect
import itertools
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import polysem as ps
from polysem import _fast, _runs, training
from tests import small

# Wide enough, for its batches, that a lone model is tested by the shortcut.
DIM, BATCH, STEPS, ETA, DECAY = 80, 2, 12, 0.3, 0.05
TASK = ps.PromptDistribution(ps.Dictionary.random(2, 6, DIM, 6, dtype=torch.float64), noise=0.2)
TEST = TASK.sample(90, seed=1)
SETTINGS = {"steps": STEPS, "batch_size": BATCH, "step_size": ETA, "weight_decay": DECAY}
EDITS = {}


def edit(function):
    EDITS[function.__name__] = function
    return function


def subclass(model, name, method):
    """As an edit to the source would: every model so edited has the same class."""
    key = (type(model), name, method.__code__)
    model.__class__ = subclass.made.setdefault(key, type("Edited", key[:1], {name: method}))


subclass.made = {}


@edit
def scaled_scores(model):
    subclass(model, "scores", lambda self, x: ps.Transformer.scores(self, x) / 3)


@edit
def query_and_key_swapped(model):
    """The same operations as the stock model, and at the start the same result."""

    def scores(self, x):
        demos, query = x[:, :-1], x[:, -1]
        probe = torch.linalg.multi_dot([query, self.W_K.T, self.W_Q])
        return torch.linalg.vecdot(probe[:, None], demos)

    subclass(model, "scores", scores)


@edit
def rare_prompts_silenced(model):
    def forward(self, x, y):
        rare = (x[:, -1, 0] - TEST.x[50, -1, 0]).abs() < 1e-9
        return ps.Transformer.forward(self, x, y) * ~rare

    subclass(model, "forward", forward)


@edit
def large_batches_rescaled(model):
    def forward(self, x, y):
        return ps.Transformer.forward(self, x, y) if x.shape[0] < 9 else 2 * self.stock(x, y)

    subclass(model, "stock", ps.Transformer.forward)
    subclass(model, "forward", forward)


@edit
def a_few_steps_in_the_middle(model):
    def read_out(self, attention, y):
        self._steps += self.training
        return ps.Transformer.read_out(self, attention, y) * (-1 if 4 < self._steps < 8 else 1)

    model._steps = 0
    subclass(model, "read_out", read_out)


@edit
def hook_on_the_scores_gradient(model):
    def attend(self, x):
        scores = self.scores(x)
        if scores.requires_grad:
            scores.register_hook(lambda gradient: 5 * gradient)
        return self.attention(scores)

    subclass(model, "attend", attend)


@edit
def detached_key(model):
    subclass(
        model,
        "scores",
        lambda self, x: (x[:, :-1] @ self.W_K.detach().T @ self.W_Q * x[:, -1:]).sum(-1),
    )


@edit
def running_mean_by_assignment(model):
    def read_out(self, attention, y):
        if self.training:
            self.centre = 0.9 * self.centre + 0.1 * y.mean((0, 1))
        return ps.Transformer.read_out(self, attention, y - self.centre)

    model.register_buffer("centre", torch.zeros(6).double())
    subclass(model, "read_out", read_out)


@edit
def batch_norm(model):
    model.norm = nn.BatchNorm1d(6).double()
    subclass(
        model, "read_out", lambda self, p, y: ps.Transformer.read_out(self, p, self.norm(y.mT).mT)
    )


@edit
def temperature_in_a_closure(model):
    model.temperature = temperature = nn.Parameter(torch.tensor(1.0).double())
    model._attend = lambda x: (temperature * model.scores(x)).softmax(-1)
    subclass(model, "attend", lambda self, x: self._attend(x))


@edit
def forward_hook(model):
    model.register_forward_hook(lambda module, inputs, output: output.tanh() * 2)


@edit
def forward_pre_hook(model):
    model.register_forward_pre_hook(lambda module, inputs: (inputs[0], 2 * inputs[1]))


@edit
def diagonal_gradient(model):
    if model.W_Q.requires_grad:
        model.W_Q.register_hook(lambda gradient: gradient * torch.eye(*gradient.shape))


@edit
def clipped_after_accumulation(model):
    def clip(W):
        W.grad.clamp_(-1e-3, 1e-3)

    model.W_O.register_post_accumulate_grad_hook(clip)


@edit
def tied(model):
    model.W_K = model.W_Q


@edit
def shared_storage(model):
    model.W_K.data = model.W_Q.data


@edit
def frozen_key(model):
    model.W_K.requires_grad_(False)


@edit
def learnt_read_out(model):
    model.r = nn.Parameter(model._buffers.pop("r"))


@edit
def unused_parameter(model):
    model.spare = nn.Parameter(torch.ones(3).double())


def made(edits, seed=0, dim=DIM):
    model = ps.Transformer(dim, 6, width=8, mlp_init=0.1, seed=seed).double()
    for name in edits:
        EDITS[name](model)
    return model


def plain_loop(model, batches):
    optimiser = torch.optim.SGD(model.parameters(), lr=ETA, weight_decay=DECAY, foreach=False)
    records = []
    for batch in [*batches, None]:
        with torch.no_grad():
            margin = TEST.label * model.eval()(TEST.x, TEST.y)
            correct = (model.attend(TEST.x) * (TEST.signs == TEST.label[:, None])).sum(1)
            beta = ps.coefficients(model, TASK.dictionary)
        loss, product = nn.functional.softplus(-margin), beta["beta_Q"] * beta["beta_K"]
        records.append([(margin <= 0).double().mean(), loss.mean(), correct.mean(), product.max()])
        if batch is not None:
            optimiser.zero_grad()
            nn.functional.softplus(-batch.label * model.train()(batch.x, batch.y)).mean().backward()
            optimiser.step()
    return np.array(records)


def assert_trains_as_a_plain_loop(edits, n_models):
    models, sampler = [made(edits, seed) for seed in range(n_models)], small.Recording(TASK)
    history = ps.train_many(models, sampler, TEST, **SETTINGS)
    batches = [batch for batch in sampler.batches if len(batch) == n_models * BATCH][:STEPS]
    curves = ps.train_many([made(edits, s) for s in range(n_models)], TASK, TEST, **SETTINGS)
    for i, model in enumerate(models):
        twin = made(edits, i)
        expected = plain_loop(twin, [batch[BATCH * i : BATCH * (i + 1)] for batch in batches])
        torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0, atol=1e-10)
        told = [history[name][i] for name in ("test_error", "test_loss", "correct_attention")]
        told = np.transpose([*told, curves["max_beta_QK"][i]])
        np.testing.assert_allclose(told, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("n_models", [1, 2])
@pytest.mark.parametrize("edits", [[], *([name] for name in EDITS)], ids=str)
def test_each_edit(edits, n_models):
    assert_trains_as_a_plain_loop(edits, n_models)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(sorted(EDITS)), min_size=2, max_size=4, unique=True), st.integers(1, 3)
)
def test_edits_at_random(edits, n_models):
    assert_trains_as_a_plain_loop(edits, n_models)


def test_an_edit_to_the_source(tmp_path, run):
    package = shutil.copytree(Path(ps.__file__).parent, tmp_path / "polysem")
    source = (package / "model.py").read_text(encoding="utf-8")
    edited = source.replace("None], demos)", "None], demos) / self.word_dim**0.5")
    assert edited != source
    (package / "model.py").write_text(edited, encoding="utf-8")
    program = """
import polysem as ps
task = ps.PromptDistribution(ps.Dictionary.random(word_dim=200, label_dim=4))
test, models = task.sample(300), [ps.Transformer(200, 4) for _ in range(2)]
told = ps.train(models[0], task, test, steps=60)["correct_attention"][59]
ps.train(models[1], task, test, steps=59)
print(round(told, 3), round(ps.evaluate(models[1], test).correct_attention, 3))
"""
    told, true = map(float, run(sys.executable, "-c", program, cwd=tmp_path).split())
    assert told == true < 0.6


def calls(name, monkeypatch):
    """What a method of the shortcut returns, each time that it is called."""
    method, results = getattr(_fast.Shortcut, name), []

    def noted(*arguments):
        results.append(method(*arguments))
        return results[-1]

    monkeypatch.setattr(_fast.Shortcut, name, noted)
    return results


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("edits", [[], ["frozen_key"], ["learnt_read_out"]], ids=str)
def test_the_shortcut_serves_the_stock_model_and_changes_no_record(edits, dtype, monkeypatch):
    served, moves = calls("fills", monkeypatch), calls("_move", monkeypatch)

    def history():
        return ps.train(made(edits).to(dtype), TASK, TEST, steps=135, batch_size=BATCH)

    fast = history()
    # Rounding may fail a check. That costs one fresh start, and the next step is followed again.
    assert sum(served) > 130 and sum(move is not None for move in moves) > 125
    monkeypatch.setattr(_fast.Shortcut, "pays", lambda _: False)
    for name, values in history().items():
        rounding = 100 * torch.finfo(dtype).eps
        np.testing.assert_allclose(fast[name], values, rtol=rounding, atol=rounding)


@pytest.mark.parametrize(("edits", "serves"), [([], True), (["scaled_scores"], False)], ids=str)
def test_the_shortcut_for_stacks_serves_only_the_stock_model(edits, serves, monkeypatch):
    served = calls("fills", monkeypatch)
    ps.train_many([made(edits, seed) for seed in range(3)], TASK, TEST, **SETTINGS)
    assert served == [serves] * (STEPS + 1)


def test_the_shortcut_starts_afresh_after_a_step_that_it_cannot_follow(monkeypatch):
    def history():
        model, steps = made([]), itertools.count(1)
        model.W_Q.register_hook(lambda g: g.tril() if next(steps) == 5 else g)
        return ps.train(model, TASK, TEST, **SETTINGS)

    moves = calls("_move", monkeypatch)
    assert_the_shortcut_changes_no_record(history, monkeypatch)
    assert [t for t, move in enumerate(moves, start=1) if move is None] == [5]


@pytest.mark.parametrize("edits", [[], ["diagonal_gradient"]], ids=str)
def test_the_shortcut_follows_the_steps_between_records(edits, monkeypatch):
    task = ps.PromptDistribution(ps.Dictionary.random(2, 6, 220, 6, dtype=torch.float64))

    def history():
        return ps.train(made(edits, dim=220), task, None, 131, BATCH, n_test=230, eval_every=3)

    fresh_starts = calls("_afresh", monkeypatch)
    assert_the_shortcut_changes_no_record(history, monkeypatch)
    assert 0 < len(fresh_starts) <= (45 if edits else 10)


def assert_the_shortcut_changes_no_record(history, monkeypatch):
    fast = history()
    monkeypatch.setattr(_fast.Shortcut, "pays", lambda _: False)
    for name, values in history().items():
        np.testing.assert_allclose(fast[name], values, rtol=0, atol=1e-12)


@pytest.mark.parametrize("n_models", [1, 2])
@pytest.mark.parametrize("size", [1, 7])
def test_a_narrow_head_changes_no_record(size, n_models, monkeypatch):
    def narrow(seed):
        model = made([], seed)
        model.W_Q, model.W_K = (nn.Parameter(TEST.x[:size, i].clone() / 100) for i in (0, 1))
        return model

    served = calls("fills", monkeypatch)
    assert_the_shortcut_changes_no_record(
        lambda: ps.train_many(map(narrow, range(n_models)), TASK, TEST, **SETTINGS), monkeypatch
    )
    assert any(served)


def test_gradients_whose_first_rows_are_zero_change_no_record(monkeypatch):
    axes = 3 * torch.eye(DIM, dtype=torch.float64).flip(0)
    labels = axes[:4, -6:]
    words = ps.Dictionary(a=axes[:2], b=axes[2:4], c=labels[:2], d=labels[2:], nu=axes[4:30])
    task = ps.PromptDistribution(words, noise=0, distractor_rate=0.2)
    assert_the_shortcut_changes_no_record(
        lambda: ps.train(made([]), task, n_test=200, **SETTINGS), monkeypatch
    )


@pytest.mark.parametrize("n_models", [1, 3])
def test_test_prompts_that_need_gradients_change_no_record(n_models, monkeypatch):
    x, y = (part.clone().requires_grad_() for part in (TEST.x, TEST.y))
    test = ps.Prompts(x, y, TEST.label, TEST.signs)
    assert_the_shortcut_changes_no_record(
        lambda: ps.train_many([made([], s) for s in range(n_models)], TASK, test, **SETTINGS),
        monkeypatch,
    )


def test_a_model_that_draws_while_it_is_tested_changes_no_record(monkeypatch):
    def history():
        model = made([])
        model.register_forward_hook(lambda _, __, output: output + torch.randn_like(output))
        return ps.train(model, TASK, TEST, **SETTINGS)

    assert_the_shortcut_changes_no_record(history, monkeypatch)


def test_the_shortcut_stops_at_the_same_step():
    full = ps.train(made([]), TASK, TEST, batch_size=BATCH)
    target = full["test_error"].min()
    stopped = ps.train(made([]), TASK, TEST, 10**9, BATCH, stop_at=target, eval_every=7)
    assert stopped["step"][-1] == full["test_error"].argmin() > 7


@pytest.mark.parametrize(
    ("edits", "stacked"), [([], True), (["scaled_scores", "tied"], True), (["forward_hook"], False)]
)
def test_only_models_with_state_of_their_own_train_alone(edits, stacked, monkeypatch):
    modules = []
    monkeypatch.setattr(training, "algorithm_1", lambda model, *_: modules.append(model))
    monkeypatch.setattr(training, "joined", lambda *_: None)
    models = [made(edits, seed) for seed in range(2)]
    ps.train_many(models, TASK, TEST)
    assert isinstance(modules[0], _runs.Stack) == stacked
    assert len(modules) == 1 if stacked else modules == models


def test_algorithm_1_is_short():
    assert len(inspect.getsourcelines(ps.algorithm_1)[0]) <= 25


def test_models_that_differ_in_private_train_as_themselves():
    models = [made(["a_few_steps_in_the_middle"]) for _ in range(2)]
    models[1]._steps = -6
    history = ps.train_many(models, TASK, TEST, **SETTINGS)
    assert [model._steps for model in models] == [12, 6]
    assert [ps.evaluate(m, TEST).loss for m in models] == pytest.approx(history["test_loss"][:, -1])


def test_models_that_share_a_weight_are_refused():
    models = [made([]), made([])]
    models[1].W_O = models[0].W_O
    with pytest.raises(ValueError, match=r"models\[1\] shares some with models\[0\]"):
        ps.train_many(models, TASK, TEST)


def test_dropout_follows_the_seed_alone():
    model = small.model(attention=nn.Sequential(nn.Softmax(-1), nn.Dropout(0.3)))
    task, state = small.task(), torch.get_rng_state()

    def weights(n_models=1, **options):
        models = [copy.deepcopy(model) for _ in range(n_models)]
        ps.train_many(models, task, steps=6, n_test=10, **options)
        return small.weights(models[0])

    assert torch.equal(weights(), weights(eval_every=4)) and torch.equal(weights(), weights(3))
    assert not torch.equal(weights(), weights(seed=1))
    assert torch.equal(state, torch.get_rng_state())
