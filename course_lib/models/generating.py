"""The generating loop: ask a model for logits, choose a token, and ask again."""

import math
from collections.abc import Callable, Collection, Iterator

import torch
from torch import Tensor

from course_lib.errors import NotNumbers


def generate(
    next_logits: Callable[[list[int]], Tensor],
    ids: list[int],
    n_tokens: int,
    sample_next: Callable[[Tensor, float], int],
    temperature: float,
    top_k: int | None = None,
    end_ids: Collection[int] = (),
) -> Iterator[int]:
    """Yield new ids, until n_tokens or an end id. `next_logits` takes all so far, and gives (1, V).

    Temperature 0 takes the likeliest token. top_k draws only from that many of the likeliest.
    """
    ids = list(ids)
    for _ in range(n_tokens):
        with torch.no_grad():
            logits = next_logits(ids)
        if not logits.max().isfinite():  # -inf is allowed for some: it forbids those tokens
            raise NotNumbers("The model's logits are not numbers. Its weights may be damaged.")
        if top_k is not None and top_k < logits.shape[-1]:
            best = logits.topk(top_k)
            logits = torch.full_like(logits, -math.inf).scatter(-1, best.indices, best.values)
        # Any colder, and dividing by the temperature could overflow.
        ids.append(int(logits.argmax()) if temperature < 1e-6 else sample_next(logits, temperature))
        yield ids[-1]
        if ids[-1] in end_ids:
            return
