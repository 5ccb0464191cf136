"""Judging train_step by what three steps do to a tiny model."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from course_lib.checking import Case, Draw, Verdict, case, describe
from course_lib.checking.exercise import Function
from course_lib.checking.running import Answer
from course_lib.checking.trials import crashed
from course_lib.checking.values import first_changed, same
from course_lib.checking.verdict import Refused, accept, changed_input, refuse
from course_lib.diagnose.crashes import explain_exception
from course_lib.diagnose.several_slips import one_among_others
from course_lib.training.optimizers import Optimizer


class _Model(torch.nn.Module):
    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = torch.nn.Parameter(table.clone())

    def forward(self, ids: Tensor) -> Tensor:
        return self.table[ids]

    def __repr__(self) -> str:
        return f"a bigram model with V = {len(self.table)}"


class _Momentum(Optimizer):
    velocity: Tensor | float = 0.0

    def move(self, rate: float) -> None:
        (weight,) = self.weights
        if weight.grad is not None:
            self.velocity = 0.6 * self.velocity + weight.grad
            weight.data -= rate * self.velocity

    def __repr__(self) -> str:
        return "SGD with momentum"


@dataclass(frozen=True)
class _Run:
    returned: list[Any]
    weights: list[Tensor]  # after each step

    def matches(self, other: "_Run") -> bool:
        return same(self.weights, other.weights) and same(self.returned, other.returned)


def training_cases(draw: Draw) -> list[Case]:
    """Each case is one step. The model starts from the first table, and carries on from there."""
    table = draw.normal(5, 5)
    shapes = [(2, 3), (3, 4), (1, 6)]
    return [case(table, draw.ids(5, *shape), draw.ids(5, *shape)) for shape in shapes]


def _train(step: Function, cases: list[Case]) -> _Run:
    model = _Model(cases[0].args[0])
    optimizer = _Momentum([model.table], 0.5)
    run = _Run([], [])
    for _, inputs, targets in (batch.args for batch in cases):
        run.returned.append(step(model, inputs.clone(), targets.clone(), optimizer))
        run.weights.append(model.table.detach().clone())
    return run


def examine_training(answer: Answer, cases: list[Case]) -> Verdict:
    def watched(*args: Any) -> Any:
        batch = {"inputs": args[1], "targets": args[2]}
        before = {name: ids.clone() for name, ids in batch.items()}
        outcome = answer.call_on(args)
        if outcome.error is not None:
            raise Refused(explain_exception(answer, case(*args), outcome.error))
        if name := first_changed(before, batch):
            raise Refused(changed_input(name))
        return outcome.value

    got, want = _train(watched, cases), _train(answer.exercise.oracle, cases)
    if got.matches(want):
        return accept(f"Over {len(cases)} steps in a row, the losses and the weights were right.")
    known = [(m, _train(wrong, cases)) for m in answer.exercise.mistakes for wrong in m.answers]
    for mistake, run in known:
        if got.matches(run):
            return mistake.verdict(_first_difference(got, want))
    if not isinstance(got.returned[0], float):
        return refuse(
            "no-return" if got.returned[0] is None else "wrong-type",
            "Your function should return the loss as a Python float, and it returned "
            f"{describe.kind(got.returned[0])}.",
            "A method needs its brackets to be called." * callable(got.returned[0]),
        )
    # The first loss shows a slip in measuring it, and the weights show one in moving them.
    for part in (lambda run: run.returned[0], lambda run: run.weights):
        fitting = {m.id: m for m, run in known if same(part(got), part(run))}
        if len(fitting) == 1 and not same(part(got), part(want)):
            return one_among_others(fitting.popitem()[1], _first_difference(got, want))
    return refuse(
        "wrong-values",
        "Three steps in a row did not go as they should. A step measures the loss, finds the "
        "gradient of that loss and no other, and lets the optimizer move the weights once.",
        _first_difference(got, want),
    )


def examine_plain_step(answer: Answer, batch: Case) -> Verdict | None:
    """Take one step on a model that is only a function, as those of the lessons are."""

    def watched(model: _Model, *rest: Any) -> Any:
        outcome = answer.call_on((lambda ids: model(ids), *rest))
        if outcome.error is not None:
            raise Refused(crashed(batch, outcome.error))
        return outcome.value

    got, want = _train(watched, [batch]), _train(answer.exercise.oracle, [batch])
    return None if got.matches(want) else refuse("wrong-values", _first_difference(got, want))


def _first_difference(got: _Run, want: _Run) -> str:
    for i, loss in enumerate(want.returned):
        if not same(got.returned[i], loss):
            rows = describe.difference_rows(got.returned[i], loss, "returned")
        elif not same(got.weights[i], want.weights[i]):
            rows = describe.difference_rows(got.weights[i], want.weights[i], "weights")
        else:
            continue
        return f"It first shows after step {i + 1}:\n{describe.table(*rows)}"
    return ""
