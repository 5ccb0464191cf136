"""Sentences for looking inside a model."""

import json

from course_lib.files import COURSE_ROOT


def bank_sentences() -> dict[str, list[str]]:
    """Return sentences that end in "the bank", under the senses "river" and "money"."""
    data = json.loads((COURSE_ROOT / "data" / "bank_sentences.json").read_bytes())
    return {sense: data[sense] for sense in ("river", "money")}
