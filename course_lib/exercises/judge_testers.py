"""Judging an exercise in which the learner writes the test: by what that test catches."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from course_lib.checking import describe
from course_lib.checking.exercise import Case, Downstream, Function
from course_lib.checking.running import Answer
from course_lib.checking.verdict import Refused, Verdict, accept, changed_input, refuse
from course_lib.diagnose.crashes import explain_exception


@dataclass(frozen=True, repr=False)
class Candidate:
    """Something for the learner's test to examine. It is the first argument of its case."""

    description: str
    function: Function
    wanted: bool  # what a good test returns for it
    mistake: str  # the id of the known mistake that explains getting this one wrong

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return self.description


def examine_tester(answer: Answer, cases: list[Case], watch: Function | None = None) -> Verdict:
    """The first candidate is sound. The catalogue needs "always-true", "always-false", "inverted".

    Those say what a test gets wrong. watch(the answer, a case, whether it accuses a sound
    candidate) may find out why.
    """
    results = [(case.args[0], _ask(answer, case)) for case in cases]
    wrong = [(candidate, said) for candidate, said in results if said != candidate.wanted]
    if not wrong:
        return accept(
            f"Your test was tried on {len(cases)} candidates. It caught every broken one, and "
            "accused none of the sound ones."
        )
    if len(wrong) == len(results):
        mistake = "inverted"
    elif len({said for _, said in results}) == 1:
        mistake = "always-true" if results[0][1] else "always-false"
    else:
        mistake = wrong[0][0].mistake
    rows = [(f"said {said}, wanted {not said}", repr(candidate)) for candidate, said in wrong]
    lead = f"It was wrong about {len(wrong)} of {len(results)} candidates"
    lead += ", starting with these:" if len(wrong) > 3 else ":"
    accuses = any(candidate.wanted == results[0][0].wanted for candidate, _ in wrong)
    cause = watch(answer, cases[0], accuses) if watch and mistake != "inverted" else None
    return (cause or answer.exercise.known(mistake)).verdict(lead, describe.table(*rows[:3]))


def any_of(cases: list[Case], about: str, why: str, look: str) -> Downstream:
    """Ask a test to be right about at least one of these candidates, which are all of one kind.

    They are so near the line that a sound test, on inputs of its own, can miss one by chance.
    """
    first = cases[0].args[0]

    def examine(answer: Answer, _: Case) -> Verdict | None:
        if any(_ask(answer, case) == first.wanted for case in cases):
            return None
        row = (f"said {not first.wanted}, wanted {first.wanted}", repr(first))
        lead = f"It was wrong about all {len(cases)} candidates of this kind:"
        return refuse(first.mistake, lead, describe.table(row))

    return Downstream(replace(cases[0], about=about), first.mistake, why, look, examine)


def _ask(answer: Answer, case: Case) -> bool:
    outcome = answer.call(case.args)
    said = outcome.value
    if outcome.error is not None:
        raise Refused(explain_exception(answer, case, outcome.error))
    if outcome.changed:
        raise Refused(changed_input(outcome.changed))
    if isinstance(said, Tensor) and said.ndim == 0:
        said = said.item()
    if isinstance(said, bool | np.bool_):
        return bool(said)
    if said is None:
        raise Refused(
            refuse(
                "no-return",
                f"Your test returned nothing for {case.args[0]!r}. It has to end in True or "
                "False whichever way it goes: does every path reach a `return`?",
            )
        )
    raise Refused(
        refuse(
            "wrong-type",
            f"Your test should return a single True or False, and it returned "
            f"{describe.kind(said)}.",
            f"  yours  {describe.show(said)}",
        )
    )
