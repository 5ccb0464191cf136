import math
from unittest.mock import Mock

import pytest
import torch

from course_lib import load
from course_lib.errors import CourseError
from course_lib.lab import Lab, claim, fit, new_weights, recall


def lookup(ids, w):
    return w["table"][ids]


@pytest.fixture
def lab(folder):
    (folder / "text.txt").write_text("abc" * 900 + "acb" * 100, encoding="utf-8")
    return Lab(load, "text.txt", context=8)


def train(lab, model=lookup, seed=0):
    return lab.train("run", model, new_weights({"table": (3, 3)}), 60, 0.5, seed)


def test_training_learns_the_text_and_never_sees_the_last_tenth(lab):
    run = train(lab)
    assert lab.sample(run, "a", length=8, temperature=0.1) == "abcabcabc"
    assert run.curve[-1] < 0.05 and run.loss > 3


def test_validation_is_the_mean_over_whole_windows(lab):
    weights = new_weights({"table": (3, 3)})
    ids = lab.val_ids[: 37 * 8 + 1]  # 300 characters hold 37 windows
    wanted = torch.nn.functional.cross_entropy(lookup(ids[:-1], weights), ids[1:])
    assert lab.loss(lookup, weights) == pytest.approx(wanted.item())
    assert lab.bigram_floor() == pytest.approx(-math.log(0.1 / 900.3), abs=0.01)


def test_a_run_repeats_and_leaves_torch_as_it_was(lab):
    state = torch.get_rng_state()
    torch.set_num_threads(2)
    try:
        assert train(lab).curve == train(lab).curve != train(lab, seed=1).curve
        assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


def test_models_side_by_side_end_as_they_would_alone(lab):
    models = {name: (lookup, new_weights({"table": (3, 3)})) for name in "abcde"}
    runs = lab.train_all(models, 60, 0.5, seeds={"b": 1})
    alone = [train(lab, seed=int(name == "b")) for name in models]
    assert [(run.curve, run.loss) for run in runs] == [(run.curve, run.loss) for run in alone]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_when_one_model_stops_so_do_the_others(lab, error):
    def broken(ids, w):
        raise error

    models = {str(model): (model, new_weights({"table": (3, 3)})) for model in (lookup, broken)}
    with pytest.raises(error):
        lab.train_all(models, steps=10**9)


def test_models_side_by_side_cannot_share_weights(lab):
    pair = lookup, new_weights({"table": (3, 3)})
    with pytest.raises(CourseError, match="copy_weights"):
        lab.train_all({"a": pair, "b": pair}, steps=1)


def test_a_run_that_blows_up_stops_and_says_so(lab):
    run = train(lab, lambda ids, w: lookup(ids, w) * math.inf)
    assert len(run.curve) == 1 and "blew up" in repr(run)
    with pytest.raises(CourseError, match="lower learning rate"):
        lab.sample(run, "a")


def test_a_hopeless_run_is_given_up_but_a_large_start_is_not(lab):
    def curve_of(losses):
        step = Mock(side_effect=losses)
        return fit("run", lookup, new_weights({"table": (3, 3)}), lab.batch, step, len(losses))

    assert curve_of([5.0, 9e4, 6e5, 4.0]) == [5.0, 9e4, 6e5]
    assert curve_of([1e9, 2e9, 4.0]) == [1e9, 2e9, 4.0]
    run = lab.train("run", lookup, new_weights({"table": (3, 3)}), 60, learning_rate=1e4)
    assert len(run.curve) < 60 and math.isnan(run.loss) and "the loss reached" in repr(run)


@pytest.mark.parametrize(
    "prompt, temperature, message",
    [("", 1, "at least one"), ("a🙂", 1, "never uses '🙂'"), ("a", 0, "above 0")],
)
def test_a_bad_prompt_is_explained(lab, prompt, temperature, message):
    with pytest.raises(CourseError, match=message):
        lab.sample(train(lab), prompt, temperature=temperature)


def test_a_false_claim_stops_the_lesson(folder):
    with pytest.raises(CourseError, match="pigs fly"):
        claim(False, "pigs fly")


def test_each_game_states_its_answer_exactly_once():
    for question, answer in zip(*recall.games(200), strict=True):
        *facts, asked = (recall.TOKENS[i] for i in question)
        about_it = [fact for fact in facts if fact.startswith(asked[:-1])]
        assert about_it == [f"{asked[:-1]}:{recall.TOKENS[answer]}"]
