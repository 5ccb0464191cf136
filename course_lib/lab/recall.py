"""A memory game that no bigram can play: four facts, and then a question about one of them."""

import torch
from torch import Tensor

ANIMALS = ["cat", "dog", "fox", "hen", "owl", "rat"]
PLACES = ["barn", "bed", "box", "car", "hat", "tree"]
FACTS_IN_A_GAME = 4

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
