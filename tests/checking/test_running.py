"""What an answer may do while it runs, and what the check leaves behind."""

import functools
import random
import sys
import warnings
from types import FunctionType

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from course_lib import judge, reference
from course_lib.checking import running


def silu(x):
    return x * torch.sigmoid(x)


def global_state():
    numpy_state = np.random.get_state()
    return (
        torch.get_rng_state().tolist(),
        random.getstate(),
        numpy_state[1].tolist(),
        numpy_state[2],
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        sys.gettrace(),
        sys.stdout,
    )


def test_prints_and_warnings_are_swallowed(capfd):
    def noisy(x):
        print(x)
        print("oh", file=sys.stderr)
        warnings.warn("careful", stacklevel=1)
        return silu(x)

    with warnings.catch_warnings(action="error"):
        assert judge("silu", noisy).passed
    assert capfd.readouterr() == ("", "")


def meddler(x):
    torch.manual_seed(5)
    random.random()
    np.random.rand()
    result = silu(x)
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    return result


def test_global_state_is_left_as_found():
    before = global_state()
    judge("silu", meddler)
    assert global_state() == before


def test_an_interrupt_gets_out_and_leaves_nothing_behind():
    def interrupted(x):
        meddler(x)
        raise KeyboardInterrupt

    before = global_state()
    with pytest.raises(KeyboardInterrupt):
        judge("silu", interrupted)
    assert global_state() == before


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_grad_mode_makes_no_difference(mode):
    with mode():
        assert judge("silu", silu).passed
        assert judge("silu", lambda x: silu(x).detach()).mistake == "broken-gradient"
        assert not torch.is_grad_enabled()


def test_the_callers_default_dtype_makes_no_difference():
    torch.set_default_dtype(torch.float64)
    try:
        assert judge("silu", lambda x: silu(x) + torch.zeros(x.shape)).passed
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_verdict_is_the_same_each_time():
    def answer(logits, temperature):
        return random.randrange(logits.shape[1])

    assert judge("sample_next", answer) == judge("sample_next", answer)


def recurse(x):
    return recurse(x)


def spin(x):
    while True:
        try:
            x = +x
        except Exception:
            continue


def interrupt_lookalike(x):
    raise GeneratorExit


class Unprintable(Exception):
    def __str__(self):
        raise ValueError("no text")


def raise_unprintable(x):
    raise Unprintable


@pytest.mark.parametrize(
    ("answer", "mistake"),
    [
        (recurse, "endless-recursion"),
        (spin, "endless-loop"),
        (lambda x: sys.exit(1), "exits"),
        (interrupt_lookalike, "other-error"),
        (raise_unprintable, "unreadable-result"),
        (lambda x: silu(x).to_sparse(), "wrong-type"),
        (lambda x: silu(x).to("meta"), "wrong-type"),
        (lambda x: silu(x).numpy(), "wrong-type"),
        (lambda x: silu(x).to(torch.complex64), "wrong-dtype"),
        (lambda x: x.sigmoid, "wrong-type"),
    ],
)
def test_a_wild_answer_is_an_ordinary_failure(answer, mistake):
    verdict = judge("silu", answer)
    assert (verdict.status, verdict.mistake) == ("not yet", mistake), verdict.message


def test_a_slow_loop_is_stopped_by_the_clock(monkeypatch):
    monkeypatch.setattr(running, "MAX_LINES", 10**12)
    monkeypatch.setattr(running, "MAX_SECONDS", 0.05)
    assert judge("silu", spin).mistake == "endless-loop"


def test_a_loop_of_one_instruction_is_stopped():
    namespace = {}
    exec("def silu(x):\n    while True: pass", namespace)
    assert judge("silu", namespace["silu"]).mistake == "endless-loop"


def test_an_unwritten_helper_is_named():
    def sigmoid(x):
        raise NotImplementedError

    verdict = judge("silu", lambda x: x * sigmoid(x))
    assert verdict.status == "not yet"
    assert "`sigmoid`" in verdict.message


def test_torchs_own_not_implemented_error_is_no_stub():
    verdict = judge("embed", lambda ids, table: ids.softmax(-1))
    assert (verdict.status, verdict.mistake) == ("not yet", "mixed-dtypes")


@pytest.mark.parametrize(
    "answer",
    [
        lambda x: reference.silu(x),
        functools.partial(reference.silu),
        FunctionType(reference.silu.__code__, {}),
        lambda x: reference.swiglu(x[..., None], *[torch.ones(1, 1)] * 3)[..., 0] / x,
    ],
)
def test_the_reference_is_refused_however_it_is_reached(answer):
    verdict = judge("silu", answer)
    assert (verdict.status, verdict.mistake) == ("write it yourself", "borrowed-reference")


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("linear", lambda x, w, b: F.linear(x, w.T, b)),
        ("softmax", functools.partial(torch.softmax, dim=-1)),
        ("softmax", lambda s: s.softmax(-1)),
        ("softmax", torch.nn.Softmax(-1)),
        ("softmax", lambda s: torch.special.softmax(s, -1)),
        ("softmax", lambda s: torch.ops.aten.softmax.int(s, -1)),
        ("softmax", lambda s: F.log_softmax(s, -1).exp()),
        ("cross_entropy", lambda z, t: F.cross_entropy(z.flatten(0, -2), t.flatten())),
        ("cross_entropy", torch.nn.CrossEntropyLoss()),
        ("embed", F.embedding),
        ("embed", lambda ids, table: torch.nn.Embedding.from_pretrained(table)(ids)),
        ("attention", F.scaled_dot_product_attention),
        ("layer_norm", lambda x, gain, bias, eps: F.layer_norm(x, gain.shape, gain, bias, eps)),
        ("rms_norm", lambda x, gain, eps: F.rms_norm(x, gain.shape, gain, eps)),
        ("silu", F.silu),
        ("silu", torch.nn.SiLU(inplace=True)),
        (
            "multi_head_attention",
            lambda x, *rest: torch.nn.MultiheadAttention(x.shape[-1], rest[-1])(x, x, x),
        ),
    ],
)
def test_the_builtin_that_is_the_exercise_is_refused(name, answer):
    verdict = judge(name, answer)
    assert (verdict.status, verdict.mistake) == ("write it yourself", "borrowed-builtin")
