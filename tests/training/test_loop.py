"""The loop, with a loss, batches and an optimizer that the course has never seen."""

import copy

import pytest
import torch
from torch import nn

from course_lib import load
from course_lib.errors import CourseError
from course_lib.lab import Lab, fit, new_weights
from course_lib.models.generating import generate

X = torch.linspace(-1, 1, 12).reshape(4, 3)
BATCH = X, X.sum(-1, keepdim=True), torch.tensor([1.0, 1.0, 0.0, 1.0])


def masked_error(model, inputs, targets, mask):
    return ((model(inputs) - targets).square().squeeze(-1) * mask).sum() / mask.sum()


def two_rates(layer):
    groups = [{"params": [layer.weight]}, {"params": [layer.bias], "lr": 0.01}]
    return torch.optim.SGD(groups, lr=0.1, momentum=0.5)


def test_it_takes_the_steps_of_a_loop_written_in_plain_torch(folder):
    ours = nn.Linear(3, 1)
    theirs, wanted = copy.deepcopy(ours), []
    optimizer = two_rates(theirs)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 8)
    for _ in range(8):
        optimizer.zero_grad()
        loss = masked_error(theirs, *BATCH)
        loss.backward()
        optimizer.step()
        scheduler.step()
        wanted.append(loss.item())

    optimizer = two_rates(ours)
    how = {"loss": masked_error, "optimizer": optimizer, "schedule": lambda step, n: 1 - step / n}
    assert fit("run", lambda x, layer: layer(x), ours, lambda: BATCH, steps=8, **how) == wanted
    assert torch.equal(ours.weight, theirs.weight) and torch.equal(ours.bias, theirs.bias)
    assert [group["lr"] for group in optimizer.param_groups] == [0.1, 0.01]


def test_a_lab_trains_a_module_on_a_loss_of_its_own(folder):
    (folder / "text.txt").write_text("abc" * 900, encoding="utf-8")
    lab, table = Lab(load, "text.txt", context=8), nn.Embedding(3, 3)

    def copying(model, inputs, targets):
        return nn.functional.cross_entropy(model(inputs).mT, inputs)

    run = lab.train("run", lambda ids, table: table(ids), table, 60, 0.5, loss=copying)
    assert lab.sample(run, "b", length=4, temperature=0.1) == "bbbbb"


def test_it_needs_a_step_or_a_loss():
    with pytest.raises(CourseError, match="train_step, or a loss"):
        fit("run", None, new_weights({"w": (2,)}), lambda: BATCH)


def test_writing_allows_forbidden_tokens_and_refuses_damaged_logits():
    def written(row):
        return list(generate(lambda ids: torch.tensor([row]), [0], 2, None, temperature=0))

    assert written([-torch.inf, 1.0, 0.0]) == [1, 1]
    for row in ([torch.nan, 1.0], [torch.inf, 1.0], [-torch.inf] * 2):
        with pytest.raises(CourseError, match="not numbers"):
            written(row)
