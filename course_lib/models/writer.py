"""Writing with a pretrained model and a KV cache, on functions that are handed in."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from course_lib.models.generating import generate
from course_lib.models.pretrained import Pretrained

# A long prompt is read in pieces, so that its attention weights never fill the memory.
PROMPT_PIECE = 256


class Writer:
    """A model that remembers what it has read. `load` supplies its functions."""

    def __init__(self, load: Callable[..., Any], model: Pretrained) -> None:
        self.model = model
        self._cached_attention, self._tied_head, self._sample_next = load(
            "cached_attention", "tied_head", "sample_next"
        )
        self._transformer = load("transformer", rope_attention=self._attend, tied_head=self._head)
        self.forget()

    def forget(self) -> None:
        config = self.model.config
        empty = torch.zeros(1, config.n_kv_heads, 0, config.head_width)
        self._caches = deque([(empty, empty)] * config.n_blocks)

    def _attend(self, x: Tensor, *arguments: Any) -> Tensor:
        # The blocks come in order, so each takes from the front and returns to the back.
        output, k, v = self._cached_attention(x, *self._caches.popleft(), *arguments)
        self._caches.append((k, v))
        return output

    def _head(self, x: Tensor, table: Tensor) -> Tensor:
        return self._tied_head(x[:, -1:], self.model.weights.get("head", table))

    def read(self, ids: Tensor) -> Tensor:
        """Read (1, T) more ids. Return the logits for what follows the last, (1, V)."""
        config = self.model.config
        weights = {name: w for name, w in self.model.weights.items() if name != "head"}
        with torch.inference_mode():
            for piece in ids.split(PROMPT_PIECE, dim=1):
                logits = self._transformer(piece, weights, config.n_heads, config.base, config.eps)
        return logits[0]

    def write(
        self, ids: Tensor, n_tokens: int, temperature: float = 0, top_k: int | None = None
    ) -> Iterator[int]:
        """Start afresh from (1, T) ids, and yield new ones until n_tokens or the end token."""
        prompt, ends = ids[0].tolist(), self.model.config.end_ids
        self.model.require_room(len(prompt) + n_tokens)
        self.forget()

        def next_logits(so_far: list[int]) -> Tensor:
            return self.read(ids if len(so_far) == len(prompt) else torch.tensor([so_far[-1:]]))

        sample = self._sample_next
        yield from generate(next_logits, prompt, n_tokens, sample, temperature, top_k, ends)


def spell(model: Pretrained, prompt_ids: Tensor, new_ids: Iterable[int]) -> Iterator[str]:
    """Yield the text of new ids as they come. A character split over tokens waits until whole."""
    ids = prompt_ids.flatten().tolist()
    shown = text = model.decode(ids)
    for token in new_ids:
        ids.append(token)
        text = model.decode(ids)
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):
            yield text[len(shown) :]
            shown = text
    yield text[len(shown) :]
