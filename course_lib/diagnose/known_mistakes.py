"""Recognising a known mistake by what it does: in an answer, or in a changed version of one."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple

import torch

from course_lib.checking.describe import headline
from course_lib.checking.exercise import Function, Mistake
from course_lib.checking.running import Outcome
from course_lib.checking.trials import Trial
from course_lib.checking.values import agrees, is_plain_tensor, same
from course_lib.diagnose.operations import tensors_in

# A slip can magnify rounding, so a result that is far from right need not match so closely.
FAR, LOOSE = 1000.0, 30.0  # as multiples of the usual tolerance
RICH = 4  # this many different floats do not agree by chance


class Suspect(NamedTuple):
    mistake: Mistake
    answer: Function  # the one of its wrong answers that is meant


def shows_wrong_value(trial: Trial) -> bool:
    return not trial.right and is_fingerprint(trial.outcome, trial.want)


def is_fingerprint(outcome: Outcome, want: Any) -> bool:
    """A wrong value is a slip's fingerprint. A crash or a NaN is not: many slips end in those."""
    got = outcome.value
    if is_plain_tensor(got) and is_plain_tensor(want) and got.shape == want.shape:
        return not (got.isnan().any() and (agrees(got, want) | got.isnan()).all())
    return outcome.error is None


def is_rich(value: Any) -> bool:
    return any(
        t.is_floating_point() and len(t[t.isfinite() & (t != t.round())].unique()) >= RICH
        for t in tensors_in(value)
    )


class Lineup:
    """Known mistakes, each run at most once on each trial. The first trial must be a failure."""

    def __init__(self, mistakes: Iterable[Mistake], trials: list[Trial]) -> None:
        self.mistakes, self.trials = mistakes, trials
        self.outcome = cache(self._outcome)

    @cached_property
    def suspects(self) -> list[Suspect]:
        return [Suspect(known, wrong) for known in self.mistakes for wrong in known.answers]

    def _outcome(self, wrong: Function, i: int) -> Outcome:
        trial = self.trials[i]
        try:
            with torch.inference_mode():  # no copy: a catalogued answer never alters its input
                return Outcome(trial.exercise.runnable(wrong)(*trial.case.args))
        except Exception as error:
            return Outcome(error=error)

    def _alike(
        self, wrong: Function, i: int, theirs: Outcome, slack: float, by_value: bool
    ) -> bool:
        known = self.outcome(wrong, i)
        if known.error is not None:
            error = theirs.error
            return error is not None and (by_value or headline(error) == headline(known.error))
        if theirs.error is not None:
            # An empty tensor comes through `stack` unharmed, and stops an answer that assigns it.
            return by_value and is_plain_tensor(known.value) and not known.value.numel()
        any_dtype = self.trials[i].exercise.any_dtype
        return same(theirs.value, known.value, any_dtype=any_dtype, slack=slack)

    def _slack(self, i: int, theirs: Outcome) -> float:
        trial = self.trials[i]
        return trial.case.slack if same(theirs.value, trial.want, slack=FAR) else LOOSE

    def the_only_slip(self, among: Iterable[Mistake]) -> Mistake | None:
        """Return the first mistake that behaves as the answer does on every input.

        On weaker evidence (a loose match, or only NaNs and errors), just one mistake may fit.
        """
        outcomes = [trial.outcome for trial in self.trials]
        by_value = shows_wrong_value(self.trials[0])
        close = [trial.case.slack for trial in self.trials]
        loose = [self._slack(i, outcome) for i, outcome in enumerate(outcomes)]

        def fits(mistake: Mistake, slacks: list[float]) -> bool:
            return any(
                all(self._alike(wrong, i, outcomes[i], s, by_value) for i, s in enumerate(slacks))
                for wrong in mistake.answers
            )

        fitting = []
        for mistake in among:
            if fits(mistake, loose):
                if by_value and fits(mistake, close):
                    return mistake
                fitting.append(mistake)
        return fitting[0] if len(fitting) == 1 else None

    @cached_property
    def _by_form(self) -> dict[Any, list[tuple[float, Suspect]]]:
        index = defaultdict(list)
        for suspect in self.suspects:
            if (known := self.outcome(suspect.answer, 0)).error is None:
                form, size = _summary(known.value)
                index[form].append((size, suspect))
        return index

    def near(self, first: Outcome) -> list[Suspect]:
        """Find those that give this wrong value on the first trial."""
        if first.error is not None:
            return []
        form, size = _summary(first.value)
        near = [s for other, s in self._by_form.get(form, ()) if abs(other - size) <= 2e-3 * size]
        if not (near and self._is_wrong(0, first)):
            return []
        if _is_blank(first.value) and first is not self.trials[0].outcome:
            return []  # many a change wipes a result out
        return [suspect for suspect in near if self._fits(suspect.answer, 0, first)]

    def richer_trial(self) -> Trial | None:
        """If one known slip accounts for the first trial, find a trial for which it does not."""
        for _, wrong in self.near(self.trials[0].outcome):
            for i, trial in enumerate(self.trials):
                if shows_wrong_value(trial) and not self._fits(wrong, i, trial.outcome):
                    return trial
        return None

    def identify(self, outcome_on: Callable[[int], Outcome]) -> Suspect | None:
        """Name the slip behind these outcomes, though a second slip may spoil some of them.

        It must give the same wrong value on the first trial. The first of the best fits wins.
        """
        near = self.near(outcome_on(0))
        outcomes = list(map(outcome_on, range(len(self.trials)))) if near else []
        scores = [self._score(suspect.answer, outcomes) for suspect in near]
        best = [s for s, score in zip(near, scores, strict=True) if 0 < score == max(scores)]
        others = ((s.answer, i) for s in best[1:] for i in range(len(outcomes)))
        # The inputs that would tell these apart may be the very ones that the other slip spoils.
        if not best or any(self._differ(best[0].answer, *other) for other in others):
            return None
        return best[0]

    def _differ(self, wrong: Function, other: Function, i: int) -> bool:
        outcome = self.outcome(other, i)
        crashes = outcome.error or self.outcome(wrong, i).error
        return not (crashes or self._fits(wrong, i, outcome))

    def _score(self, wrong: Function, outcomes: list[Outcome]) -> int:
        """Count the inputs on which a wrong answer fits. It is 0 if they are too few to go by."""
        fitting = telling = against = 0
        for i, outcome in enumerate(outcomes):
            fits = self._fits(wrong, i, outcome)
            if not fits and self._is_right(i, outcome):
                return 0  # a second slip may spoil what the first gets right, but never mends it
            fitting += fits
            # Many slips leave the input as it is.
            idle = any(same(outcome.value, arg) for arg in self.trials[i].case.args)
            if self._is_wrong(i, outcome) and not idle:
                telling, against = telling + fits, against + (not fits)
        if against and any(t.isnan().any() for t in tensors_in(outcomes[0].value)):
            return 0  # the few numbers beside the NaNs may agree by chance
        if is_rich(outcomes[0].value):
            once_is_enough = telling and not (against or self.trials[0].case.about)
            return fitting * bool(once_is_enough or telling >= max(2, against))
        return fitting * (telling > max(1, against))

    def _fits(self, wrong: Function, i: int, outcome: Outcome) -> bool:
        return self._alike(wrong, i, outcome, 2 * self.trials[i].case.slack, True)

    def _is_right(self, i: int, outcome: Outcome) -> bool:
        trial = self.trials[i]
        return same(outcome.value, trial.want, any_dtype=True, slack=trial.case.slack)

    def _is_wrong(self, i: int, outcome: Outcome) -> bool:
        return is_fingerprint(outcome, self.trials[i].want) and not self._is_right(i, outcome)


def _is_blank(value: Any) -> bool:
    """Say whether a tensor is 0, or the same all over."""
    if not is_plain_tensor(value) or value.is_complex():
        return False
    numbers = value.double().nan_to_num()
    return len(numbers.unique()) == 1 and (numbers.numel() > 1 or not numbers.any())


def _summary(value: Any) -> tuple[Any, float]:
    """Boil a result down to its shapes and one number, to rule most mistakes out at a glance."""
    tensors = [t for t in tensors_in(value) if is_plain_tensor(t) and not t.is_complex()]
    sizes = (t.detach().double().nan_to_num(0.0, 0.0, 0.0).norm(3) for t in tensors)
    return tuple(t.shape for t in tensors), float(sum(sizes))
