"""What an answer prints is shown where it helps, and nowhere else."""

import pytest
import torch

from course_lib import judge, load
from course_lib.errors import CheckFailed
from course_lib.learner.loading import Loader


def silu(line):
    return f"def silu(x):\n    {line}\n    return x * x.sigmoid()\ncheck(silu)"


def test_only_the_failing_case_is_quoted(cell, capsys):
    with pytest.raises(CheckFailed):
        cell(
            "def softmax(scores):\n"
            "    print('axes', scores.ndim)\n"
            "    e = (scores - scores.amax(-1, keepdim=True)).exp()\n"
            "    return e / e.sum(-1, keepdim=True) * (1 + (scores.ndim == 3))\n"
            "check(softmax)"
        )
    shown = capsys.readouterr().out
    assert shown.count("  axes ") == 1 and "your code printed:\n  axes 3\n" in shown


@pytest.mark.parametrize(
    "then", ["1 / 0", "raise NotImplementedError", "for _ in range(9999): print(1)"]
)
def test_prints_are_kept_whatever_follows_and_cut_short(then):
    namespace = {}
    exec(f"def silu(x):\n    print('here')\n    {then}", namespace)
    printed = judge("silu", namespace["silu"]).printed
    assert "\n  here" in printed and len(printed.splitlines()) < 20


@pytest.mark.parametrize("line", ["print('mine')", "pprint('mine')", "say()"])
def test_a_leftover_print_is_pointed_out_and_switched_off(cell, capsys, line):
    cell("from pprint import pprint\ndef say(): print('mine')")
    cell(silu(line))
    assert "It still prints" in capsys.readouterr().out
    load("swiglu")(*torch.ones(4, 2, 2))
    shown = capsys.readouterr().out
    assert "mine" not in shown and "leftover `print`" in shown


def test_writing_that_cannot_be_switched_off_is_not_saved(cell, folder, capsys):
    cell("import sys\n" + silu("sys.stdout.write('mine')"))
    assert "right, but not saved" in capsys.readouterr().out
    assert not (folder / "parts").exists()


def test_a_command_shows_the_first_few(cell, capsys):
    cell(silu("print('mine')"))
    capsys.readouterr()
    loaded = Loader(prints=3)("silu")
    for _ in range(10):
        loaded(torch.ones(1))
    assert capsys.readouterr().out == "mine\n" * 3
