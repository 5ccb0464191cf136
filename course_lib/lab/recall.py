"""A memory game that no bigram can play: four facts, and then a question about one of them."""

import torch
from torch import Tensor

from course_lib.errors import CourseError

ANIMALS = ["cat", "dog", "fox", "hen", "owl", "rat"]
PLACES = ["barn", "bed", "box", "car", "hat", "tree"]
FACTS_IN_A_GAME = 4
MOST_FACTS = 12  # that a chart has room for

TOKENS = [
    *PLACES,
    *(f"{animal}?" for animal in ANIMALS),
    *(f"{animal}:{place}" for animal in ANIMALS for place in PLACES),
]


def games(n: int = 64) -> tuple[Tensor, Tensor]:
    """Deal n games at random. Returns ids into TOKENS: the inputs (n, 5) and the answers (n, 1)."""
    animals = torch.rand(n, len(ANIMALS)).argsort()[:, :FACTS_IN_A_GAME]  # no animal twice
    places = torch.randint(len(PLACES), (n, FACTS_IN_A_GAME))
    asked = torch.randint(FACTS_IN_A_GAME, (n, 1))
    facts = len(PLACES) + len(ANIMALS) + animals * len(PLACES) + places
    question = len(PLACES) + animals.gather(1, asked)
    return torch.cat([facts, question], dim=1), places.gather(1, asked)


def ask_about_each(facts: list[str]) -> tuple[list[str], Tensor]:
    """Make a game of these facts for each animal in them. Returns the questions, and the ids."""
    unknown = [fact for fact in facts if fact not in TOKENS or ":" not in fact]
    if unknown or not 0 < len(facts) <= MOST_FACTS:
        raise CourseError(
            f"The game has no fact {unknown[0]!r}. A fact is an animal and a place, as in "
            f"'cat:box'. The animals are {', '.join(ANIMALS)}. The places are {', '.join(PLACES)}."
            if unknown
            else f"Give from 1 to {MOST_FACTS} facts."
        )
    asked = sorted({f"{fact.partition(':')[0]}?" for fact in facts})
    return asked, torch.tensor([[TOKENS.index(t) for t in [*facts, last]] for last in asked])
