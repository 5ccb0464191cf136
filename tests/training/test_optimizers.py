import subprocess
import sys

import pytest
import torch

from course_lib.lab import copy_weights, new_weights
from course_lib.training.optimizers import AdamW


@pytest.mark.parametrize("set_to_none", [True, False])
def test_it_moves_the_weights_exactly_as_torchs_does(set_to_none):
    ours = new_weights({"w": (4, 3), "now_and_then": (3,), "unused": (2,)})
    theirs = copy_weights(ours)
    torchs = torch.optim.AdamW(theirs.values(), 0.1, betas=(0.9, 0.99), fused=True)
    for w, optimizer in ((ours, AdamW(list(ours.values()), 0.1)), (theirs, torchs)):
        optimizer.step()  # no gradients yet
        for step in range(8):
            optimizer.param_groups[0]["lr"] = 0.1 / (1 + step)
            optimizer.zero_grad(set_to_none)
            (w["w"] * w["now_and_then"] if step % 2 else w["w"]).sin().sum().backward()
            optimizer.step()
    assert not torch.equal(ours["now_and_then"], torch.ones(3))
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_training_does_not_import_the_compiler():
    code = """
import sys
from course_lib.lab import fit, new_weights, recall
from course_lib.reference import train_step
weights = new_weights({"table": (len(recall.TOKENS),) * 2})
fit("run", lambda ids, w: w["table"][ids[:, -1:]], weights, recall.games, train_step, 2)
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
