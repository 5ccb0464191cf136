import json
from statistics import mean

import pytest

from course_lib.lab.ablation import RECORD, recorded_ablation
from tools import record_ablation


def test_the_record_holds_the_lessons_variants_at_equal_parameters(folder):
    fresh, kept = record_ablation.record(seeds=(0,), steps=1), json.loads(RECORD.read_bytes())
    assert list(fresh["losses"]) == list(recorded_ablation())
    assert len({losses[0] for losses in fresh["losses"].values()}) == len(fresh["losses"])
    assert all(len(set(losses)) == 5 for losses in recorded_ablation().values())
    for record in (fresh, kept):
        counts = record["parameters"]
        assert list(counts.values()) == pytest.approx([counts["whole"]] * len(counts), rel=0.002)


def test_the_record_shows_what_lesson_09_says_of_it():
    losses = recorded_ablation()
    change = {name: mean(values) - mean(losses["whole"]) for name, values in losses.items()}
    assert change["no attention"] > change["no RoPE"] > change["no residuals"] > 0.1
    for name in ("one head", "ReLU MLP"):
        assert min(losses[name]) > max(losses["whole"]) and change[name] < 0.1
    assert abs(change["LayerNorm"]) < 0.01 and abs(change["no norms"]) < 0.03
