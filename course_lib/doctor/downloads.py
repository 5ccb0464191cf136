"""The course's downloads: are they here, fetching them ahead, and carrying them on a stick."""

import json
from pathlib import Path

from course_lib.doctor.finding import Finding, command, first_line
from course_lib.errors import CourseError
from course_lib.facts import MODEL, MODEL_SIZE
from course_lib.files import COURSE_ROOT, write_atomically
from course_lib.models import hub

FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
IN_CACHE = "models--" + MODEL.replace("/", "--")


def model() -> Finding:
    """Look in Hugging Face's cache, without using the network."""
    faults = _faults(_model_cache())
    if not faults:
        return Finding("ok", f"{MODEL} is in {_model_cache()}")
    mend = f"To download it now ({MODEL_SIZE}):\n{command('course_lib', 'doctor', '--download')}"
    if damaged := [f"{name} {fault}" for name, fault in faults.items() if fault != "is missing"]:
        return Finding("FAULT", f"In {_model_cache() / IN_CACHE}, {damaged[0]}.", mend)
    seen = f"{MODEL} is not here yet. The first lesson that needs it will download it."
    return Finding("note", seen, mend)


def download_model() -> None:
    """Fetch whichever of the model's files are missing or damaged."""
    if _faults(_model_cache()):
        hub.download(MODEL, list(FILES))
    if damaged := list(_faults(_model_cache())):
        hub.download(MODEL, damaged, again=True)


def download_texts() -> None:
    from course_lib.training.corpus import read_corpus

    for name in _texts():
        read_corpus(name)


def copy_to(folder: Path) -> None:
    """Write the downloads to a folder, as plain files: a USB stick may not take links."""
    if folder.exists() and not folder.is_dir():
        raise CourseError(f"{folder} is a file. Name a folder for the downloads.")
    _require_model(_model_cache(), "Run this again with --download.")
    _copy(_model_cache(), folder, _text_cache(), folder)


def copy_from(folder: Path) -> None:
    """Put what `copy_to` wrote into this computer's caches."""
    _require_model(folder, "Name a folder that `course doctor --copy-to` has written.")
    _copy(folder, _model_cache(), folder, _text_cache())


def _require_model(cache: Path, advice: str) -> None:
    for name, fault in _faults(cache).items():
        raise CourseError(f"{cache} does not hold {MODEL}: {name} {fault}. {advice}")


def _copy(models: Path, new_models: Path, texts: Path, new_texts: Path) -> None:
    files = [*(Path(str(_find(models, name))) for name in FILES), models / IN_CACHE / "refs/main"]
    copies = {file: new_models / file.relative_to(models) for file in files}
    copies |= {texts / f"{name}.txt": new_texts / f"{name}.txt" for name in _texts()}
    for source, copy in copies.items():
        if source.exists() and not (copy.exists() and copy.samefile(source)):
            write_atomically(copy, source.read_bytes())


def _faults(cache: Path) -> dict[str, str]:
    """Say what is wrong with each of the model's files that cannot be used."""
    from safetensors import safe_open

    faults = {}
    for name in FILES:
        try:
            if (path := _find(cache, name)) is None:
                faults[name] = "is missing"
            elif name.endswith(".json"):
                json.loads(path.read_bytes())
            else:
                with safe_open(path, "numpy"):  # holds the file's size against its header
                    pass
        except Exception as error:
            faults[name] = f"is damaged or cut off ({first_line(error)})"
    return faults


def _find(cache: Path, name: str) -> Path | None:
    folder = hub.in_cache(MODEL, cache)
    return folder / name if folder and (folder / name).exists() else None


def _model_cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)


def _text_cache() -> Path:
    import pooch

    return pooch.os_cache("bigram-to-transformer")


def _texts() -> list[str]:
    return list(json.loads((COURSE_ROOT / "data" / "corpora.json").read_bytes()))
