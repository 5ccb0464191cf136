"""Finding a pretrained model's files: in a local folder, or on the Hugging Face Hub."""

import re
from pathlib import Path

from course_lib.errors import CourseError

LOCAL_ADVICE = (
    "To work without a network, put the model's config.json, tokenizer.json and .safetensors "
    "files in a folder, and give that folder's path in place of the model's name."
)


def fetch(source: str | Path, patterns: list[str]) -> Path:
    """Return a model's folder. For a hub name, first download the files that match, once."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(source), re.ASCII) or folder.exists():
        raise CourseError(
            f"{source} is neither a folder nor a hub name such as HuggingFaceTB/SmolLM2-135M."
        )
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(str(source), allow_patterns=patterns))
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        raise CourseError(
            f"There is no folder {source}, and it could not be downloaded. Check the name and the "
            f"network, and try again. ({cause})\n{LOCAL_ADVICE}"
        ) from None


def bad_file(path: Path, fault: object) -> CourseError:
    """Describe a model's file that is missing or cannot be read."""
    if not path.exists():
        return CourseError(f"{path.name} is missing from {path.parent}. {LOCAL_ADVICE}")
    return CourseError(
        f"{path.resolve()} is damaged, or its download was cut off ({fault}). "
        f"Delete it, and fetch {path.name} again. {LOCAL_ADVICE}"
    )
