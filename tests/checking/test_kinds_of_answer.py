"""Answers that are modules or other classes, and results that are tuples or dicts."""

import pytest
import torch
from torch import nn

from course_lib import judge, reference
from course_lib.checking import Exercise, case
from course_lib.diagnose import judge_answer
from course_lib.linker import link

HINTS = ("a", "b", "c")


def moments(x, power=2, *, scale=1.0):
    return {"mean": x.mean(-1) * scale, "more": (x.pow(power).sum(-1), len(x))}


class Scaled(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain, self.mix = nn.Parameter(torch.ones(width)), nn.Linear(width, width)

    def forward(self, x):
        return self.mix(x * self.gain), moments(x)


class Tally:
    def __init__(self):
        self.total = 0

    def add(self, n):
        self.total += n
        return self.total


MOMENTS = Exercise(moments, 1, HINTS, lambda draw: [case(draw.normal(2, 3))])
SCALED = Exercise(Scaled, 1, HINTS, lambda draw: [case(draw.normal(2, 3), init={"width": 3})])
TALLY = Exercise(
    Tally, 1, HINTS, lambda draw: [case([1, 2, 4])], use=lambda cls, ns: list(map(cls().add, ns))
)
RIGHT = {
    MOMENTS: "def moments(x): return {'mean': x.mean(-1), 'more': ((x * x).sum(-1), len(x))}",
    SCALED: """
class Scaled(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(width, width)
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return self.mix(self.gain * x), moments(x)
""",
    TALLY: """
class Tally:
    def __init__(self): self.seen = []
    def add(self, n):
        self.seen.append(n)
        return sum(self.seen)
""",
}


@pytest.fixture
def verdict_on(cell):
    def run(exercise, old="", new=""):
        assert old in RIGHT[exercise]
        cell("from torch import nn")["moments"] = moments
        return judge_answer(exercise, cell(RIGHT[exercise].replace(old, new))[exercise.name])

    return run


@pytest.mark.parametrize("exercise", RIGHT, ids=lambda exercise: exercise.name)
def test_another_way_of_writing_it_passes_and_the_oracle_itself_does_not(exercise, verdict_on):
    assert verdict_on(exercise).passed
    assert judge_answer(exercise, exercise.oracle).status == "write it yourself"


@pytest.mark.parametrize(
    "exercise, old, new, words",
    [
        (MOMENTS, "'mean'", "'average'", "average"),
        (MOMENTS, "x.mean(-1)", "x.sum(-1)", '["mean"]'),
        (MOMENTS, "len(x)", "3", '["more"]'),
        (MOMENTS, "x.mean(-1)", "x.mean(-1).detach()", 'from `result["mean"]`'),
        (MOMENTS, "(x * x)", "(x * x.detach())", 'from `result["more"][0]`'),
        (SCALED, "(nn.Module)", "", "has to be built on torch's `nn.Module`"),
        (SCALED, "super().__init__()", "pass", "__init__"),
        (SCALED, "nn.Parameter(torch.ones(width))", "torch.ones(width)", "only if it is an `nn.P"),
        (SCALED, "ones(width)", "ones(1)", "`self.gain` has the shape (1,)"),
        (SCALED, "ones(width)", "zeros(width)", "does not start as"),
        (SCALED, "ones(width)", "ones(width), False", "should be trained"),
        (SCALED, "self.gain * x", "x", "yours"),  # at its start, the gain changes nothing
        (SCALED, "self.gain * x", "self.gain.data * x", "back to `self.gain`"),
        (SCALED, "def forward", "def foward", "forward"),
        (SCALED, "self, width", "self, d", "as the lesson gave it"),
        (TALLY, "sum(self.seen)", "n", "cls().add"),
        (TALLY, "def add", "def plus", "no attribute 'add'"),
        (TALLY, "return sum(self.seen)", "raise NotImplementedError", "`Tally.add` is not written"),
    ],
)
def test_a_slip_is_refused_in_words_that_point_to_it(verdict_on, exercise, old, new, words):
    verdict = verdict_on(exercise, old, new)
    assert not verdict.passed and words in verdict.message, verdict.message


@pytest.mark.parametrize("cut", range(3))
def test_the_gradient_of_each_result_of_cached_attention_is_checked(cut):
    def cached_attention(x, past_k, past_v, w_q, w_k, w_v, w_o, n_heads, base):
        positions = past_k.shape[-2] + torch.arange(x.shape[-2])
        q, k, v = (
            x.matmul(w).unflatten(-1, (-1, past_k.shape[-1])).transpose(-3, -2)
            for w in (w_q, w_k, w_v)
        )
        q, k = (reference.rope(t, positions, base) for t in (q, k))
        k, v = torch.cat([past_k, k], -2), torch.cat([past_v, v], -2)
        shared = (reference.repeat_kv(t, n_heads // k.shape[1]) for t in (k, v))
        mask = reference.cache_mask(past_k.shape[-2], x.shape[-2])
        results = [reference.merge_heads(reference.attention(q, *shared, mask)) @ w_o, k, v]
        return tuple(t.detach() if i == cut else t for i, t in enumerate(results))

    verdict = judge("cached_attention", cached_attention)
    assert verdict.mistake == "broken-gradient" and f"`result[{cut}]`" in verdict.message


def test_a_stand_in_keeps_its_defaults_and_a_class_is_linked_like_a_function():
    originals, x = {"moments": moments, "Scaled": Scaled}, torch.tensor([[1.0, 2.0]])
    assert link(originals, ["moments"])[0]["moments"](x) == {"mean": 1.5, "more": (5, 1)}
    assert link(originals, ["Scaled"], swaps={"moments": len})[0]["Scaled"](2)(x)[1] == 1
