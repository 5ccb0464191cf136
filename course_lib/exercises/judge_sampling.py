"""Judging sample_next by how often it draws each token."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, tensor

from course_lib.checking import Case, Draw, Mistake, Verdict, case, describe
from course_lib.checking.running import Answer
from course_lib.checking.trials import crashed
from course_lib.checking.verdict import Refused, accept, changed_input, refuse
from course_lib.diagnose.crashes import explain_exception, report
from course_lib.diagnose.several_slips import one_among_others

DRAWS = (400, 300, 200, 10)  # for each case
# Twice the log-likelihood ratio is chi-squared, here with at most 7 degrees of freedom, so a
# right sampler passes this limit less than once in a hundred million checks.
MAX_MISFIT = 55.0
MAX_MISFIT_TO_NAME = 45.0  # over all the cases together
MAX_MISFIT_ON_ONE = 14.0


@dataclass(frozen=True)
class Sampler:
    """A wrong answer whose chances are known exactly, so that no draws are needed to match it."""

    weights: Callable[[Tensor, float], Tensor]

    def __call__(self, logits: Tensor, temperature: float) -> int:
        return int(torch.multinomial(self.weights(logits, temperature), 1))


def sampling_cases(draw: Draw) -> list[Case]:
    """Fixed, so that the known slips are always far apart. The seed changes the draws."""
    return [
        case(tensor([[2.0, 0.0, 0.5, 1.0], [0.0, 1.0, 2.0, 0.2], [0.39, 1.19, 0.0, 0.81]]), 0.4),
        case(tensor([[-4.0, 9.0, 0.0, 2.0, 1.0], [7.0, 1.0, -3.0, 10.0, 4.0]]), 4.0),
        case(tensor([[0.5, 0.2, 0.7, 0.1, 0.6, 0.3, 0.4, 0.8]]), 1.0),
        case(tensor([[3.0, 1.0, 2.0], [2.0, 1.0, 2.4]]), 0.01, about="a very low temperature"),
    ]


def examine_sampling(answer: Answer, cases: list[Case]) -> Verdict:
    counts = [
        _count(answer, case, draws, _explain_crash)
        for case, draws in zip(cases, DRAWS, strict=True)
    ]
    wanted = [(logits[-1] / heat).softmax(-1) for logits, heat in (case.args for case in cases)]
    misfits = [_misfit(*pair) for pair in zip(counts, wanted, strict=True)]
    if max(misfits) < MAX_MISFIT:
        return accept(
            f"In {sum(DRAWS)} draws at {len(cases)} temperatures, each token came up about as "
            "often as it should."
        )
    i = next(i for i, misfit in enumerate(misfits) if misfit >= MAX_MISFIT)
    rows = describe.table(
        *describe.input_rows(answer.exercise, cases[i]),
        ("shares, yours", describe.show(counts[i] / DRAWS[i], 2)),
        ("shares, wanted", describe.show(wanted[i].round(decimals=2), 2)),
    )
    example = f"How often each token came up in {DRAWS[i]} draws:\n{rows}"
    fits = [
        (_total_misfit(wrong, cases, counts), mistake)
        for mistake in answer.exercise.mistakes
        for wrong in mistake.answers
        if isinstance(wrong, Sampler)
    ]
    if fits and (best := min(fits, key=lambda fit: fit[0]))[0] < MAX_MISFIT_TO_NAME:
        return best[1].verdict(example)
    if all(int((count > 0).sum()) == 1 for count in counts):
        return refuse(
            "not-random",
            "For a given input you draw the same token every time. Each call should be a fresh "
            "draw: is the choice random, and is a seed being set inside your function?",
            example,
        )
    if mistake := _on_its_own(answer, cases[0]):
        return one_among_others(mistake, example)
    if misfits[2] >= MAX_MISFIT:
        return refuse(
            "draw-miswritten",
            "Even with a single row of logits and a temperature of 1, your tokens do not come up "
            "as often as their probabilities say. So look at the softmax and at the draw itself. "
            "If you draw with one random number, is it compared with a running total?",
            example,
        )
    return refuse(
        "wrong-values", "Your tokens do not come up as often as their probabilities say.", example
    )


def _on_its_own(answer: Answer, full: Case) -> Mistake | None:
    """At a temperature of 1 only a wrong row shows, and with one row only a wrong temperature."""
    logits, heat = full.args
    for simple in (case(logits, 1.0), case(logits[-1:], heat)):
        counts = _count(answer, simple, DRAWS[0], _explain_crash)
        right = Sampler(lambda z, heat: (z[-1] / heat).softmax(-1))
        if _total_misfit(right, [simple], [counts]) >= MAX_MISFIT:
            fitting = {
                mistake.id: mistake
                for mistake in answer.exercise.mistakes
                for wrong in mistake.answers
                if isinstance(wrong, Sampler)
                and _total_misfit(wrong, [simple], [counts]) < MAX_MISFIT_ON_ONE
            }
            if len(fitting) == 1:
                return fitting.popitem()[1]
    return None


def examine_large_draw(answer: Answer, case: Case) -> Verdict | None:
    """The likeliest tokens of this case have a chance of 1 in 85 between them."""
    last, draws = case.args[0][-1], 6
    drawn = last[_count(answer, case, draws, lambda _, *crash: crashed(*crash)) > 0]
    if drawn.isinf().any():
        return refuse("wrong-values", "It drew a token whose logit is -inf.")
    if (drawn == last.max()).all():
        return refuse(
            "wrong-values",
            f"All {draws} draws were among a few tokens that have about 1% of the chance together.",
        )
    return None


def _count(answer: Answer, case: Case, draws: int, explain: Callable[..., Verdict]) -> Tensor:
    logits, temperature = case.args
    given = logits.clone()
    counts = [0] * logits.shape[-1]
    for _ in range(draws):
        outcome = answer.call_on((given, temperature))
        token = outcome.value
        if outcome.error is not None:
            raise Refused(explain(answer, case, outcome.error))
        if not torch.equal(given, logits):
            raise Refused(changed_input("logits"))
        if type(token) is not int or not 0 <= token < len(counts):
            raise Refused(_not_a_token(token, len(counts)))
        counts[token] += 1
    return tensor(counts)


def _explain_crash(answer: Answer, case: Case, error: BaseException) -> Verdict:
    verdict = explain_exception(answer, case, error)
    logits, temperature = case.args
    if verdict.mistake != "tensor-as-number" or answer.call((logits[-1:], temperature)).error:
        return verdict
    return refuse(
        "draws-for-every-row",
        "Your function works when `logits` has one row, and stops when it has several, so it "
        "seems to draw a token for every row. Earlier rows predict tokens that are already "
        "written. Only the last row matters. It stopped here:",
        report(answer, case, error),
    )


def _not_a_token(token: object, vocab_size: int) -> Verdict:
    if token is None:
        return refuse("no-return", "Your function returned nothing. Is the `return` missing?")
    if type(token) is int:
        return refuse(
            "not-a-token-id",
            f"You returned {token}, but with {vocab_size} tokens the ids run from 0 to "
            f"{vocab_size - 1}. Are you drawing from one row of `logits`, and counting from 0?",
        )
    return refuse(
        "wrong-type",
        f"Your function should return one token's id as a Python int, and it returned "
        f"{describe.kind(token)}. `int(...)` gets the number out of a tensor that holds just one.",
        f"  yours  {describe.show(token)}",
    )


def _misfit(counts: Tensor, weights: Tensor) -> float:
    if weights.shape != counts.shape or not weights.isfinite().all():
        return torch.inf
    expected = weights.double() / weights.sum() * counts.sum()
    return 2 * float((torch.xlogy(counts, counts) - torch.xlogy(counts, expected)).sum())


def _total_misfit(wrong: Sampler, cases: list[Case], counts: list[Tensor]) -> float:
    pairs = zip(cases, counts, strict=True)
    return sum(_misfit(count, wrong.weights(*case.args)) for case, count in pairs)
