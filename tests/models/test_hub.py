"""Downloading a model, from a hub on loopback."""

import pytest

from course_lib.errors import CourseError
from course_lib.facts import MODEL, MODEL_REVISION
from course_lib.models.hub import fetch
from course_lib.models.pretrained import MODEL_FILES, SETTINGS_FILES

WEIGHTS = bytes(range(256)) * 400


@pytest.fixture(autouse=True)
def model(hub, monkeypatch):
    hub.files = {"config.json": b"{}", "tokenizer.json": b"[]", "model.safetensors": WEIGHTS}
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's tries


def whole(name=MODEL):
    return fetch(name, SETTINGS_FILES + MODEL_FILES)


@pytest.mark.parametrize("name", [MODEL, "owner/model"])
def test_a_cached_model_needs_no_network_and_draws_no_bar(hub, capsys, name):
    first = whole(name)
    assert "model.safetensors" in capsys.readouterr().err  # a bar, as text
    hub.asked.clear()
    assert whole(name) == first and not hub.asked
    assert capsys.readouterr() == ("", "")


def test_the_lessons_model_is_pinned_where_the_hub_serves_that_revision(hub):
    hub.revisions[MODEL_REVISION] = MODEL_REVISION
    assert whole().name == MODEL_REVISION
    assert whole("owner/model").name == hub.revisions["main"]


@pytest.mark.parametrize("fault, cause", [("403", "403"), ("silent", "Timeout"), ("cut", "")])
def test_a_bad_network_is_reported_and_the_next_try_is_whole(hub, monkeypatch, fault, cause):
    hub.fault = fault
    with monkeypatch.context() as patch, pytest.raises(CourseError) as caught:
        patch.setattr("course_lib.models.hub.SECONDS", 0.3 if fault == "silent" else 20)
        whole()
    assert "could not be downloaded" in str(caught.value) and cause in str(caught.value)
    hub.fault = ""
    assert (whole() / "model.safetensors").read_bytes() == WEIGHTS


def test_a_missing_shard_is_fetched(hub):
    del hub.files["model.safetensors"]
    hub.files |= {"model-1.safetensors": b"1", "model-2.safetensors": b"2"}
    index = b'{"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}'
    hub.files["model.safetensors.index.json"] = index
    (whole() / "model-2.safetensors").unlink()
    assert (whole() / "model-2.safetensors").read_bytes() == b"2"


def test_a_repository_of_pickles_is_refused_as_one_and_not_downloaded(hub):
    hub.files["pytorch_model.bin"] = hub.files.pop("model.safetensors")
    with pytest.raises(CourseError, match=r"owner/model has only \.bin weights"):
        whole("owner/model")
    assert not any("resolve" in path for path in hub.asked)
