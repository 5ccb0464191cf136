import json
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import save

from course_lib import doctor
from course_lib.cli import main
from course_lib.doctor import downloads
from course_lib.facts import MODEL_REVISION
from course_lib.files import COURSE_ROOT
from course_lib.models.hub import fetch
from course_lib.training.corpus import read_corpus

WEIGHTS = save({"weight": torch.ones(100)})
SNAPSHOT = Path(downloads.IN_CACHE, "snapshots", "a" * 40)


@pytest.fixture
def use_computer(folder, monkeypatch):
    """Switch to a named computer's caches, on which only the model is checked."""
    monkeypatch.setattr(doctor, "CHECKS", {"model": downloads.model})
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def use(name):
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder / name))
        monkeypatch.setattr("pooch.os_cache", lambda project: folder / name / project)
        return folder / name

    use("first")
    return use


@pytest.fixture
def network(hub, use_computer, monkeypatch):
    """Stand in for both downloads. Like the real ones, they leave a file that is there alone."""
    hub.files = {name: b"{} " if "json" in name else WEIGHTS for name in downloads.FILES}
    hub.files["tokenizer.json"] = b"[]"

    def retrieve(url, known_hash, name, cache):
        if not (cache / name).exists():
            cache.mkdir(parents=True)
            (cache / name).write_bytes(b"a play " * 1000)
        return cache / name

    with monkeypatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        patch.setattr("pooch.retrieve", retrieve)
        yield patch


def test_it_is_the_model_that_the_lessons_use():
    sources = [path.read_text(encoding="utf-8") for path in COURSE_ROOT.glob("solutions/src/*.py")]
    assert set(re.findall(r'MODEL = "(.*?)"', "".join(sources))) == {downloads.MODEL}


@pytest.mark.parametrize("pinned", [True, False])
def test_downloads_travel_to_a_computer_with_no_network(
    hub, use_computer, network, monkeypatch, pinned
):
    hub.revisions |= {MODEL_REVISION: MODEL_REVISION} if pinned else {}
    assert main(["doctor", "--download", "--copy-to", "a stick"]) == 0
    network.undo()
    second = use_computer("second")
    assert downloads.model().status == "note"
    assert main(["doctor", "--copy-from", "a stick"]) == 0
    assert main(["doctor", "--copy-from", str(second)]) == 0  # onto itself
    assert downloads.model().status == "ok"
    found = fetch(downloads.MODEL, list(downloads.FILES))
    assert found.is_relative_to(second) and (found / "model.safetensors").read_bytes() == WEIGHTS
    assert json.loads((found / "config.json").read_bytes()) == {}
    monkeypatch.setattr("pooch.retrieve", lambda url, known_hash, name, cache: cache / name)
    assert read_corpus("shakespeare").startswith("a play")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_file_that_was_cut_off_is_named_and_fetched_again(network, folder, capsys, name):
    assert main(["doctor", "--download"]) == 0
    path = folder / "first" / SNAPSHOT / name
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    assert main(["doctor"]) == main(["doctor", "--copy-to", "stick"]) == 1
    assert f"{name} is damaged or cut off" in capsys.readouterr().out
    assert not (folder / "stick").exists()
    assert main(["doctor", "--download"]) == 0
    assert path.read_bytes() == whole


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--download"], "could not be downloaded"),
        (["--copy-to", "stick"], "again with --download"),
        (["--copy-to", "notes.txt"], "is a file"),
        (["--copy-from", "nowhere"], "nowhere does not hold"),
    ],
)
def test_a_step_that_fails_says_why(use_computer, folder, monkeypatch, capsys, arguments, message):
    monkeypatch.setattr("pooch.retrieve", Mock(side_effect=OSError))
    (folder / "notes.txt").write_text("mine", encoding="utf-8")
    assert main(["doctor", *arguments]) == 1
    assert message in capsys.readouterr().out
