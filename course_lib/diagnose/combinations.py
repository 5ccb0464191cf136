"""Recognising known mistakes whose errors simply add up, or multiply, as those of a count do."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from course_lib.checking.exercise import Mistake
from course_lib.checking.values import is_plain_tensor, leaves
from course_lib.diagnose.inquiry import Inquiry
from course_lib.diagnose.known_mistakes import Suspect, shows_wrong_value

GLANCE = 12  # entries, enough to rule out nearly every combination
FEW = 60  # with no more wrong answers than this, they are tried three at a time too


def one_of_a_combination(inquiry: Inquiry) -> Mistake | None:
    """Find the shortest combinations that fit every wrong value, and a mistake in all of them."""
    telling = [i for i, trial in enumerate(inquiry.trials) if shows_wrong_value(trial)]
    if len(telling) < 2:
        return None
    want = inquiry.trials[0].want
    # A single float is the sum of too many things.
    for error in (_difference, _log_ratio)[isinstance(want, Tensor) and want.numel() == 1 :]:
        if fitting := _combinations(inquiry, telling, error):
            in_all = (
                m for m, _ in fitting[0] if all(m.id in [s.mistake.id for s in c] for c in fitting)
            )
            return next(in_all, None)
    return None


def _combinations(
    inquiry: Inquiry, telling: list[int], error: Callable[[Tensor, Tensor], Tensor]
) -> list[list[Suspect]]:
    def error_of(value: Any, i: int) -> Tensor | None:
        if _shapes(value) != _shapes(inquiry.trials[i].want):
            return None  # its numbers would not line up
        got, want = _numbers(value), _numbers(inquiry.trials[i].want)
        return error(got, want) if len(got) == len(want) > 0 else None

    def known(suspect: Suspect, i: int) -> Tensor | None:
        return error_of(inquiry.lineup.outcome(suspect.answer, i).value, i)

    def fits(terms: list[Suspect], i: int) -> bool:
        errors, theirs = [known(term, i) for term in terms], error_of(inquiry.trials[i].got, i)
        present = [e for e in errors if e is not None]
        if theirs is None or len(present) < len(terms):
            return False
        return bool(_close(torch.stack(present).sum(0), theirs, exact))

    exact = not isinstance(inquiry.trials[0].want, Tensor | tuple)
    theirs = error_of(inquiry.trials[0].got, 0)
    # Whole numbers add up by chance too easily to let the general mistakes in.
    among = [
        s for s in inquiry.lineup.suspects if not exact or s.mistake in inquiry.exercise.mistakes
    ]
    errors = [(s, e) for s in among if (e := known(s, 0)) is not None]
    if theirs is None or len(errors) < 2:
        return []
    some = slice(None, None, max(1, len(theirs) // GLANCE))
    rows = torch.stack([e[some] for _, e in errors])
    for size in (2, 3) if exact and len(errors) <= FEW else (2,):
        chosen = torch.combinations(torch.arange(len(rows)), size)
        near = chosen[_close(rows[chosen].sum(1), theirs[some], exact)][:FEW]
        candidates = [[errors[j][0] for j in row] for row in near.tolist()]
        if fitting := [
            terms
            for terms in candidates
            if all(a.mistake is not b.mistake for a, b in combinations(terms, 2))
            and all(fits(terms, i) for i in telling)
        ]:
            return fitting
    return []


def _shapes(value: Any) -> list[torch.Size]:
    return [leaf.shape for _, leaf in leaves(value) if is_plain_tensor(leaf)]


def _numbers(value: Any) -> Tensor:
    numbers = (leaf for _, leaf in leaves(value) if is_plain_tensor(leaf) or type(leaf) is int)
    flat = [torch.as_tensor(leaf).detach().flatten().double() for leaf in numbers]
    return torch.cat(flat) if flat else torch.zeros(0)


def _difference(got: Tensor, want: Tensor) -> Tensor:
    return got - want


def _log_ratio(got: Tensor, want: Tensor) -> Tensor:
    """A change of sign counts as an error that no change of size comes near."""
    ratio = (got / want).where(got != want, 1.0)
    return ratio.abs().log() + 100 * (ratio < 0)


def _close(sums: Tensor, theirs: Tensor, exact: bool) -> Tensor:
    tolerance = 1e-9 if exact else 1e-4 * (1 + float(theirs.abs().median()))
    return ((sums - theirs).abs() <= tolerance).all(-1)
