"""The checker's general diagnoses, on an exercise that has no catalogue at all."""

import math

import numpy as np
import pytest
import torch

from course_lib.checking import Exercise, case
from course_lib.checking.properties import causal, separate_sequences
from course_lib.diagnose import judge_answer


def running_sum(x, w_in, w_out, scale):
    return (x @ w_in).cumsum(-2).sin() @ w_out * scale


def right(x, w_in, w_out, scale):
    return torch.sin(torch.cumsum(x @ w_in, -2)) @ w_out * scale


def cases(draw):
    sizes = [((1, 2, 3), 0.5), ((2, 4, 5), 2.0), ((3, 5, 4), 1.5), ((2, 4, 6), 3.0)]
    return [
        case(draw.normal(*shape), *(draw.weight(shape[2], shape[2]) for _ in "io"), scale)
        for shape, scale in sizes
    ]


EXERCISE = Exercise(
    running_sum,
    points=1,
    hints=("a", "b", "c"),
    cases=cases,
    axes={"x": "B, T, D", "w_in": "D, D", "w_out": "D, D", "return": "B, T, D"},
    properties=(separate_sequences("x"), causal("x")),
)


def in_place(x, *rest):
    result = right(x, *rest)
    x.mul_(2)
    return result


def last_token_skipped(*args):
    result = right(*args)
    result[:, -1] = 0
    return result


def hidden_nan(x, *rest):
    return right(x, *rest) + torch.where(x > 100, (x - 100).sqrt(), 0)


WRONG = {
    "no-return": lambda *args: None,
    "wrong-type": lambda *args: right(*args).tolist(),
    "wrong-dtype": lambda *args: right(*args).double(),
    "wrong-shape": lambda *args: right(*args)[..., 1:],
    "extra-axis": lambda *args: right(*args)[None],
    "wrong-grouping": lambda *args: right(*args).flatten(),
    "axes-swapped": lambda *args: right(*args).mT,
    "axis-summed": lambda *args: right(*args).sum(-1),
    "last-entry-only": lambda *args: right(*args)[:, -1],
    "scrambled": lambda x, *rest: right(x, *rest).mT.reshape(x.shape),
    "wrong-sign": lambda *args: -right(*args),
    "constant-factor": lambda *args: right(*args) * 3,
    "constant-offset": lambda *args: right(*args) + 1,
    "wrong-scale": lambda x, *rest: right(x, *rest) / x.shape[-1],
    "constant-result": lambda x, *rest: x * 0,
    "returns-input": lambda x, *rest: x,
    "part-left-at-zero": last_token_skipped,
    "extra-tanh": lambda *args: right(*args).tanh(),
    "extra-square-on-input": lambda x, *rest: right(x * x, *rest),
    "applied-twice": lambda x, *rest: right(right(x, *rest), *rest),
    "input-added": lambda x, *rest: x + right(x, *rest),
    "nan": lambda *args: right(*args) * math.nan,
    "infinite": lambda *args: right(*args) + math.inf,
    "not-repeatable": lambda x, *rest: right(x + torch.rand(1), *rest),
    "w_in-and-w_out-swapped": lambda x, a, b, scale: right(x, b, a, scale),
    "w_in-in-place-of-w_out": lambda x, a, b, scale: right(x, a, a, scale),
    "w_out-transposed": lambda x, a, b, scale: right(x, a, b.T, scale),
    "weights-out-in": lambda x, a, b, scale: right(x, a.T, b.T, scale),
    "scale-hard-coded": lambda x, a, b, scale: right(x, a, b, 100.0),
    "w_out-ignored": lambda x, a, b, scale: right(x, a, torch.eye(len(b)), scale),
    "changes-input": in_place,
    "broken-gradient": lambda x, a, b, scale: right(x, a.detach(), b, scale),
    "nan-gradient": hidden_nan,
    "leak-from-future": lambda x, *rest: right(x.flip(1), *rest).flip(1),
    "leak-across-batch": lambda x, *rest: right(x.cumsum(0), *rest),
    "one-shape-only": lambda x, *rest: right(x.reshape(2, 4, x.shape[-1]), *rest),
    "matmul-shapes": lambda x, a, b, scale: a @ x,
    "broadcast-shapes": lambda x, a, b, scale: x * a,
    "undefined-name": lambda *args: missing,  # noqa: F821
    "wrong-signature": lambda x: x,
    "not-a-function": torch.zeros(3),
}


@pytest.mark.parametrize("mistake", WRONG)
@pytest.mark.parametrize("seed", [0, 1])
def test_general_diagnosis(mistake, seed):
    verdict = judge_answer(EXERCISE, WRONG[mistake], seed)
    assert (verdict.passed, verdict.mistake) == (False, mistake), verdict.message


def test_a_pass_says_what_was_tried():
    verdict = judge_answer(EXERCISE, right)
    assert (verdict.passed, verdict.status, verdict.mistake) == (True, "passed", None)
    assert "gradients on 4 different inputs" in verdict.message


def test_a_gradient_that_is_only_partly_cut_is_refused():
    verdict = judge_answer(EXERCISE, lambda x, *rest: right((x + x.detach()) / 2, *rest))
    assert verdict.mistake == "broken-gradient"
    assert "gradient for `x` is not" in verdict.message


def test_transposed_weights_are_another_convention():
    verdict = judge_answer(EXERCISE, WRONG["weights-out-in"])
    assert verdict.status == "other convention"
    assert verdict.message.startswith("This is valid, but it is not this course's convention.")


def test_an_unknown_slip_gets_the_smallest_example_and_a_general_id():
    verdict = judge_answer(
        EXERCISE, lambda *args: torch.from_numpy(np.arctan(right(*args).numpy()))
    )
    lines = verdict.message.partition("\nFollowing your tensors")[0].splitlines()
    assert verdict.mistake == "wrong-values"
    assert [line.split()[0] for line in lines[-6:]] == [*EXERCISE.parameters, "yours", "wanted"]
    assert lines[-3].split() == ["scale", "0.5"]


def test_a_nan_is_located():
    def answer(*args):
        result = right(*args)
        result[0, 1, 2] = math.nan
        return result

    assert "in 1 of 6 entries, first at [0, 1, 2]" in judge_answer(EXERCISE, answer).message


def test_an_exception_quotes_the_line_and_names_the_axes():
    def answer(x, w_in, w_out, scale):
        hidden = x @ w_in
        return hidden @ hidden

    message = judge_answer(EXERCISE, answer).message
    assert "return hidden @ hidden" in message
    assert "(1, 2, 3), which is (B, T, D)" in message
    assert "3 (perhaps D) and 2 (perhaps T)" in message


def test_a_mistake_is_called_the_only_one_only_if_it_matches_on_every_input():
    exercise = Exercise(running_sum, 1, ("a", "b", "c"), cases)
    exercise.mistake("cubed", "You cube it.", lambda *args: right(*args) ** 3)

    def sometimes(x, *rest):
        return right(x, *rest) ** 5 if x.shape[-1] == 6 else right(x, *rest) ** 3

    assert judge_answer(exercise, lambda *args: right(*args) ** 3).message.startswith("You cube")
    verdict = judge_answer(exercise, sometimes)
    assert verdict.mistake == "cubed"
    assert verdict.message.startswith("There seems to be more than one slip.")


def test_a_faulty_operation_is_found_with_its_line():
    def slipped(x, w_in, w_out, scale):
        summed = torch.cumsum(x @ w_in, -2)
        return torch.sin(summed) @ w_out + scale

    verdict = judge_answer(EXERCISE, slipped)
    assert verdict.mistake == "wrong-operator"
    assert "return torch.sin(summed) @ w_out + scale" in verdict.message


def test_the_first_of_two_faulty_operations_is_found():
    def slipped(x, w_in, w_out, scale):
        return torch.sin(torch.cumsum(x @ w_in, -2).tanh()) @ w_out + scale

    verdict = judge_answer(EXERCISE, slipped)
    assert verdict.mistake == "step-too-many"
    assert "`tanh`, is left out" in verdict.message


def test_a_crash_is_named_with_a_hedge_and_only_if_one_mistake_fits():
    exercise = Exercise(running_sum, 1, ("a", "b", "c"), cases)
    exercise.mistake("first", "One cause.", lambda x, a, b, scale: x * a)
    verdict = judge_answer(exercise, lambda x, a, b, scale: x + a)
    assert verdict.mistake == "first"
    assert "likely cause" in verdict.message

    exercise.mistake("second", "Another cause.", lambda x, a, b, scale: x - b)
    assert judge_answer(exercise, lambda x, a, b, scale: x + a).mistake == "broadcast-shapes"
