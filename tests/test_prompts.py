import itertools
import math
from dataclasses import replace

import pytest
import torch

import polysem as ps
from tests import small

N = 40_000


def assert_frequency(events, p):
    assert abs(events.double().mean() - p) <= 4.5 * math.sqrt(p * (1 - p) / events.numel())


@pytest.mark.parametrize("distractors", ["all", "irrelevant", "none"])
def test_words_and_labels_share_z_and_each_token_has_one_sign(distractors):
    task = small.task(noise=0, distractors=distractors)
    prompts, words = task.sample(300), task.dictionary
    torch.testing.assert_close(prompts.x, prompts.z.double() @ words.M.T)
    torch.testing.assert_close(prompts.y, prompts.z[:, :-1].double() @ words.Q.T)
    b, d = words.b[prompts.concept, None], words.d[prompts.concept, None]
    all_signs = torch.cat([prompts.signs, prompts.label[:, None]], dim=1)
    torch.testing.assert_close((prompts.x * b).sum(-1) / 25, all_signs)
    torch.testing.assert_close((prompts.y * d).sum(-1) / 25, prompts.signs)


@pytest.mark.parametrize("weights", [None, (0.8, 0.2), (0, 1), (1, 0)])
def test_concepts_and_answers_have_their_probabilities(weights):
    prompts = small.task(concept_weights=weights, noise=0).sample(N)
    for k, e in itertools.product((0, 1), (1, -1)):
        chosen = (prompts.concept == k) & (prompts.label == e)
        assert_frequency(chosen, (weights or (0.5, 0.5))[k] / 2)


@pytest.mark.parametrize("length", [1, 2, 3, 4])
@pytest.mark.parametrize("signs", ["balanced", "independent", "answerable"])
def test_every_allowed_pattern_of_signs_is_equally_likely(signs, length):
    prompts = small.task(signs=signs, length=length, noise=0, distractors="none").sample(N)
    patterns = list(itertools.product((1, -1), repeat=length))
    allowed = {
        "balanced": [p for p in patterns if abs(sum(p)) <= 1],
        "independent": patterns,
        "answerable": [p for p in patterns if 1 in p],
    }[signs]
    relative = prompts.signs * prompts.label[:, None]
    for pattern in patterns:
        matches = (relative == torch.tensor(pattern)).all(dim=1)
        assert_frequency(matches, (pattern in allowed) / len(allowed))


@pytest.mark.parametrize(
    ("distractors", "rate", "other_concept", "irrelevant"),
    [
        ("all", None, 1 / 20, 1 / 20),
        ("irrelevant", None, 0, 1 / 20),
        ("none", 0.5, 0, 0),
        ("all", 0.4, 0.4, 0.4),
        ("all", 0, 0, 0),
        ("all", 1e-300, 0, 0),
        ("all", 1, 1, 1),
    ],
)
def test_distractors_are_independent_at_their_rate(distractors, rate, other_concept, irrelevant):
    changes = {"distractors": distractors, "distractor_rate": rate, "concept_weights": (1, 0)}
    z = small.task(noise=0, **changes).sample(N).z
    assert (z[..., :2].sum(-1) == 1).all()
    for token in (0, -1):
        assert_frequency(z[:, token, 2:4], other_concept)
        assert_frequency(z[:, token, 4:], irrelevant)
    assert_frequency(z[..., 5] & z[..., 6], irrelevant**2)


def test_noise_is_gaussian_and_uncorrelated():
    task = small.task(noise=0.3)
    noisy, clean = task.sample(N), replace(task, noise=0).sample(N)
    xi = torch.cat([(noisy.x - clean.x).flatten(1), (noisy.y - clean.y).flatten(1)], dim=1) / 0.3
    for level in (-4, -2, -1, 0, 0.5, 3, 4):
        assert_frequency(xi < level, (1 + math.erf(level / math.sqrt(2))) / 2)
    assert (xi.T @ xi / N - torch.eye(xi.shape[1])).abs().max() < 6 / math.sqrt(N)


@pytest.mark.parametrize("signs", ["balanced", "answerable"])
def test_a_larger_sample_starts_with_the_smaller(signs):
    task = small.task(signs=signs, length=3)
    few, many = task.sample(7, seed=2), task.sample(3000, seed=2)[:7]
    for name in ("x", "y", "label", "signs", "concept", "z"):
        torch.testing.assert_close(getattr(few, name), getattr(many, name))
    assert not torch.equal(few.x, task.sample(7, seed=3).x)


def test_a_dictionary_that_requires_grad_gives_the_same_prompts_and_gets_its_gradient():
    task = small.task(noise=0.1, distractors="none")
    a = task.dictionary.a.clone().requires_grad_()
    prompts = replace(task, dictionary=replace(task.dictionary, a=a)).sample(9)
    assert torch.equal(prompts.x, task.sample(9).x)
    prompts.x[:, -1, 0].sum().backward()
    assert a.grad[:, 0].tolist() == prompts.concept.bincount(minlength=len(a)).tolist()


def test_indexing_keeps_a_batch():
    prompts = small.task().sample(10)
    assert torch.equal(prompts[-1].x, prompts.x[-1:])
    assert torch.equal(prompts[[1, 3]].y, prompts.y[[1, 3]])
    assert (prompts[prompts.label > 0].label == 1).all()
    assert len(list(prompts)) == 10


def test_to_follows_pytorch():
    prompts = small.task().sample(3)
    single = prompts.to("cpu", torch.float32)
    assert single.x.dtype == single.y.dtype == single.label.dtype == torch.float32
    assert (single.concept.dtype, single.z.dtype) == (torch.int64, torch.bool)
    meta = prompts.to("meta")
    assert meta.z.is_meta and small.model().to("meta")(meta.x, meta.y).shape == (3,)
    assert ps.evaluate(small.model(), single).loss == pytest.approx(
        ps.evaluate(small.model().float(), prompts).loss
    )
