"""Every exercise's answer, in course order: the whole model, readable from top to bottom.

Axes: B batch, T tokens, D width, H heads, Dh head width, F hidden width, V vocabulary.
Weights are (in, out) and applied as `x @ w`. In a mask, True means "may look".
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# 00 From scalars to tensors


def linear(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    """Apply a layer of neurons, with no activation. Each column of w is one neuron.

    x: (..., I); w: (I, O); b: (O,). Returns (..., O).
    """
    return x @ w + b


def softmax(scores: Tensor) -> Tensor:
    """Turn each row of scores (the last axis) into positive shares that add up to 1.

    scores: (..., N), which may be as large as 10,000 or as low as -inf. Returns (..., N).
    """
    # Subtracting a row's largest score changes no share, and keeps exp from overflowing.
    sizes = (scores - scores.amax(dim=-1, keepdim=True)).exp()
    return sizes / sizes.sum(dim=-1, keepdim=True)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Measure the mean surprise, in nats, at the right answers.

    logits: (..., V) raw scores; targets: (...) whole numbers below V. Returns one number, ().
    """
    right = logits.gather(-1, targets.unsqueeze(-1)).squeeze(-1)  # (...)
    # This is -log(softmax), arranged so that a tiny probability cannot round to log(0).
    return (logits.logsumexp(dim=-1) - right).mean()


# 01 A vector with no context


def encode(text: str, vocab: list[str]) -> list[int]:
    """Replace each character of the text by its place in vocab, a list of single characters."""
    place = {character: i for i, character in enumerate(vocab)}
    return [place[character] for character in text]


def decode(ids: list[int], vocab: list[str]) -> str:
    """Replace each id by its token in vocab, and join the tokens into one string."""
    return "".join(vocab[i] for i in ids)


def merge_pair(tokens: list[str], pair: tuple[str, str]) -> list[str]:
    """Glue pair[0] and pair[1] into one token wherever they stand side by side, in that order.

    Work from left to right; a token takes part in at most one merge. Returns a new list.
    """
    merged = []
    i = 0
    while i < len(tokens):
        if tuple(tokens[i : i + 2]) == pair:
            merged.append(pair[0] + pair[1])
            i += 2
        else:
            merged.append(tokens[i])
            i += 1
    return merged


def embed(ids: Tensor, table: Tensor) -> Tensor:
    """Look up each token's vector: token i owns row i of the table.

    ids: (...) whole numbers below V; table: (V, D). Returns (..., D).
    """
    return table[ids]


# 02 The bigram MLP


def shift_targets(ids: Tensor) -> tuple[Tensor, Tensor]:
    """Make questions and answers out of text: each token's target is the token after it.

    ids: (..., T + 1). Returns (inputs, targets), each (..., T).
    """
    return ids[..., :-1], ids[..., 1:]


def count_table(ids: Tensor, vocab_size: int) -> Tensor:
    """Count neighbours: entry [a, b] is how often token a is directly followed by token b.

    ids: (T,). Returns (V, V), where V is vocab_size.
    """
    counts = torch.zeros(vocab_size, vocab_size)
    return counts.index_put((ids[:-1], ids[1:]), torch.tensor(1.0), accumulate=True)


def mlp(x: Tensor, w_in: Tensor, w_out: Tensor) -> Tensor:
    """Rewrite each position on its own: widen, apply ReLU, narrow again.

    x: (..., D); w_in: (D, F); w_out: (F, D). Returns (..., D).
    """
    hidden = (x @ w_in).relu()  # (..., F)
    return hidden @ w_out


def tied_head(x: Tensor, table: Tensor) -> Tensor:
    """Score every token by the dot product of x with that token's row of the embedding table.

    x: (..., D); table: (V, D). Returns the logits, (..., V).
    """
    return x @ table.T


def train_step(
    model: Callable[[Tensor], Tensor],
    inputs: Tensor,
    targets: Tensor,
    optimizer: torch.optim.Optimizer,
) -> float:
    """Nudge the weights once, using the gradient of this batch alone.

    model(inputs) gives logits, (B, T, V); inputs, targets: (B, T).
    Returns the loss from before the nudge, as a Python float.
    """
    loss = cross_entropy(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def sample_next(logits: Tensor, temperature: float) -> int:
    """Draw the token that comes after the last position, at random.

    logits: (T, V), one row for each position so far; temperature: above 0.
    Returns one token id, as a Python int.
    """
    probabilities = softmax(logits[-1] / temperature)  # (V,)
    return int(torch.multinomial(probabilities, 1))


# 03 Attention


def causal_mask(n: int) -> Tensor:
    """Say who may look at whom: entry [i, j] is True if position i may look at position j.

    A position sees itself and everything before it. Returns (n, n) booleans.
    """
    return torch.ones(n, n, dtype=torch.bool).tril()


def attention_weights(q: Tensor, k: Tensor, mask: Tensor) -> Tensor:
    """Share each query's attention out among the keys that it may look at.

    q: (..., Tq, Dk); k: (..., Tk, Dk); mask: True means "may look", and broadcasts to
    (..., Tq, Tk) with a True in every row. Returns (..., Tq, Tk).
    """
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])  # (..., Tq, Tk)
    return softmax(scores.masked_fill(~mask, -math.inf))


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """Give each query a mix of the values, weighted by how well it matches their keys.

    q: (..., Tq, Dk); k: (..., Tk, Dk); v: (..., Tk, Dv); mask: as in attention_weights.
    Returns (..., Tq, Dv).
    """
    return attention_weights(q, k, mask) @ v


def sees_future(layer: Callable[[Tensor], Tensor], x: Tensor) -> bool:
    """Test a layer: return True if its output at any position depends on a later input.

    layer takes (B, T, D) to (B, T, D); x: (B, T, D), an input to experiment with.
    Leave x itself unchanged. Differences below 1e-5 are rounding, not a leak.
    """
    before = layer(x)
    for t in range(1, x.shape[1]):
        changed = x.clone()
        changed[:, t] += torch.randn_like(x[:, t])
        if not torch.allclose(layer(changed)[:, :t], before[:, :t], atol=1e-5):
            return True
    return False


# 04 Heads


def split_heads(x: Tensor, n_heads: int) -> Tensor:
    """Cut each token's D numbers into one piece for each head: head 0 gets the first Dh, and so on.

    x: (B, T, D), where D = H * Dh. Returns (B, H, T, Dh).
    """
    batch, tokens, width = x.shape
    return x.reshape(batch, tokens, n_heads, width // n_heads).transpose(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    """Undo split_heads: lay each token's heads side by side again.

    x: (B, H, T, Dh). Returns (B, T, D), where D = H * Dh.
    """
    batch, n_heads, tokens, head_width = x.shape
    return x.transpose(1, 2).reshape(batch, tokens, n_heads * head_width)


def multi_head_attention(
    x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, w_o: Tensor, n_heads: int
) -> Tensor:
    """Run n_heads causal attentions side by side, and combine what they found with w_o.

    x: (B, T, D); w_q, w_k, w_v, w_o: (D, D). Returns (B, T, D).
    """
    q = split_heads(x @ w_q, n_heads)  # (B, H, T, Dh)
    k = split_heads(x @ w_k, n_heads)
    v = split_heads(x @ w_v, n_heads)
    mixed = attention(q, k, v, causal_mask(x.shape[1]))
    return merge_heads(mixed) @ w_o  # (B, T, D)


# 05 Residuals


def residual_step(x: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """Keep x, and add to it what the layer makes of it.

    x: (..., D); layer takes (..., D) to (..., D). Returns (..., D), leaving x unchanged.
    """
    return x + layer(x)


def stack(x: Tensor, layers: list[Callable[[Tensor], Tensor]]) -> Tensor:
    """Take one residual step with each layer, in order. Each reads the result so far.

    x: (..., D); each layer takes (..., D) to (..., D). Returns (..., D).
    """
    for layer in layers:
        x = residual_step(x, layer)
    return x


# 06 Normalisation


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor, eps: float) -> Tensor:
    """Bring each token's vector to mean 0 and variance 1, then apply the gain and the bias.

    x: (..., D); gain, bias: (D,). The variance divides by D; eps goes under the root.
    Returns (..., D).
    """
    centred = x - x.mean(dim=-1, keepdim=True)
    variance = (centred * centred).mean(dim=-1, keepdim=True)  # (..., 1)
    return centred / (variance + eps).sqrt() * gain + bias


def rms_norm(x: Tensor, gain: Tensor, eps: float) -> Tensor:
    """Divide each token's vector by its root mean square, then apply the gain.

    x: (..., D); gain: (D,). eps goes under the root. Returns (..., D).
    """
    mean_square = (x * x).mean(dim=-1, keepdim=True)  # (..., 1)
    return x / (mean_square + eps).sqrt() * gain


def pre_norm_step(x: Tensor, layer: Callable[[Tensor], Tensor], gain: Tensor, eps: float) -> Tensor:
    """Take a residual step in which the layer reads an RMS-normalised copy of x.

    x: (..., D); layer takes (..., D) to (..., D); gain: (D,). Returns (..., D).
    """

    def branch(x: Tensor) -> Tensor:
        return layer(rms_norm(x, gain, eps))

    return residual_step(x, branch)


# 07 RoPE


def rope_frequencies(head_width: int, base: float) -> Tensor:
    """Give each pair its speed: pair i turns by base ** (-2i / Dh) radians for each position.

    head_width is Dh, an even number. Returns (Dh / 2,), the fastest pair first.
    """
    pairs = torch.arange(head_width // 2)
    return base ** (-2 * pairs / head_width)


def rope(x: Tensor, positions: Tensor, base: float) -> Tensor:
    """Turn each adjacent pair of numbers anticlockwise, by its token's position times its speed.

    x: (..., T, Dh), whose pairs are (0, 1), (2, 3), ...; positions: (T,), which need not start
    at 0 or be whole. Returns (..., T, Dh).
    """
    angles = positions.unsqueeze(-1) * rope_frequencies(x.shape[-1], base)  # (T, Dh / 2)
    cos, sin = angles.cos(), angles.sin()
    a, b = x[..., 0::2], x[..., 1::2]  # (..., T, Dh / 2)
    turned = torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1)  # (..., T, Dh / 2, 2)
    return turned.flatten(-2)


def acts_like_rope(rotate: Callable[[Tensor, Tensor], Tensor]) -> bool:
    """Test rotate(x, positions), with x: (T, 8) and positions: (T,), for RoPE's three promises.

    1. No vector changes its length.
    2. Adding the same number to every position changes no query-key score.
    3. Moving the same tokens further apart does change some score.
    Return True if all three hold. Differences below 1e-3 are rounding.
    """
    q, k = torch.randn(5, 8), torch.randn(5, 8)
    positions = torch.arange(5.0)

    def scores(at: Tensor) -> Tensor:
        return rotate(q, at) @ rotate(k, at).T  # (T, T)

    keeps_length = torch.allclose(rotate(q, positions).norm(dim=-1), q.norm(dim=-1), atol=1e-3)
    ignores_shift = torch.allclose(scores(positions + 7), scores(positions), atol=1e-3)
    feels_distance = not torch.allclose(scores(positions * 2), scores(positions), atol=1e-3)
    return keeps_length and ignores_shift and feels_distance


def rope_attention(
    x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, w_o: Tensor, n_heads: int, base: float
) -> Tensor:
    """Run causal multi-head attention in which each head's queries and keys are turned by RoPE.

    x: (B, T, D), at positions 0 to T - 1; w_q, w_k, w_v, w_o: (D, D). Returns (B, T, D).
    """
    positions = torch.arange(x.shape[1])
    q = rope(split_heads(x @ w_q, n_heads), positions, base)  # (B, H, T, Dh)
    k = rope(split_heads(x @ w_k, n_heads), positions, base)
    v = split_heads(x @ w_v, n_heads)  # values are not turned
    mixed = attention(q, k, v, causal_mask(x.shape[1]))
    return merge_heads(mixed) @ w_o  # (B, T, D)


# 08 SwiGLU


def silu(x: Tensor) -> Tensor:
    """Multiply each number by its own sigmoid.

    x: any shape. Returns the same shape.
    """
    return x * x.sigmoid()


def swiglu(x: Tensor, w_gate: Tensor, w_up: Tensor, w_down: Tensor) -> Tensor:
    """Rewrite each position on its own, letting one projection gate another.

    x: (..., D); w_gate, w_up: (D, F); w_down: (F, D). Returns (..., D).
    """
    gate = silu(x @ w_gate)  # (..., F)
    return (gate * (x @ w_up)) @ w_down


def matched_hidden_width(width: int) -> int:
    """Find the largest F at which SwiGLU has no more weights than a ReLU MLP with F = 4 * width.

    width is D. Returns a Python int.
    """
    return 8 * width // 3


# 09 Your transformer


def block(x: Tensor, weights: dict[str, Tensor], n_heads: int, base: float, eps: float) -> Tensor:
    """Take two pre-norm steps: RoPE attention between tokens, then SwiGLU within each token.

    x: (B, T, D). weights holds "attention_gain", "w_q", "w_k", "w_v" and "w_o" for the first step,
    and "mlp_gain", "w_gate", "w_up" and "w_down" for the second. Returns (B, T, D).
    """

    def gather(x: Tensor) -> Tensor:
        return rope_attention(
            x, weights["w_q"], weights["w_k"], weights["w_v"], weights["w_o"], n_heads, base
        )

    def rewrite(x: Tensor) -> Tensor:
        return swiglu(x, weights["w_gate"], weights["w_up"], weights["w_down"])

    x = pre_norm_step(x, gather, weights["attention_gain"], eps)
    return pre_norm_step(x, rewrite, weights["mlp_gain"], eps)


def transformer(
    ids: Tensor, weights: dict[str, Any], n_heads: int, base: float, eps: float
) -> Tensor:
    """Score every possible next token, at every position.

    ids: (B, T). weights holds "table": (V, D), "blocks": a list with one dict for each block,
    and "final_gain": (D,) for the RMSNorm before the tied head. Returns the logits, (B, T, V).
    """
    x = embed(ids, weights["table"])  # (B, T, D)
    for block_weights in weights["blocks"]:
        x = block(x, block_weights, n_heads, base, eps)
    x = rms_norm(x, weights["final_gain"], eps)
    return tied_head(x, weights["table"])  # (B, T, V)


def count_parameters(vocab_size: int, width: int, hidden_width: int, n_blocks: int) -> int:
    """Count the numbers that training can change in the transformer, gains included.

    vocab_size is V, width is D and hidden_width is F. The head is tied. Returns a Python int.
    """
    one_block = 4 * width * width + 3 * width * hidden_width + 2 * width
    return vocab_size * width + n_blocks * one_block + width


# 10 A real model


def repeat_kv(x: Tensor, n: int) -> Tensor:
    """Copy each key or value head for the n query heads that share it: 0, 0, 1, 1 if n is 2.

    x: (B, Hkv, T, Dh). Returns (B, Hkv * n, T, Dh).
    """
    batch, kv_heads, tokens, head_width = x.shape
    copies = x.unsqueeze(2).expand(batch, kv_heads, n, tokens, head_width)
    return copies.reshape(batch, kv_heads * n, tokens, head_width)


def grouped_query_attention(
    x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, w_o: Tensor, n_heads: int, base: float
) -> Tensor:
    """Run rope_attention with fewer key and value heads than query heads.

    x: (B, T, D); w_q: (D, H * Dh); w_k, w_v: (D, Hkv * Dh); w_o: (H * Dh, D).
    n_heads is H, a multiple of Hkv. H * Dh need not equal D. Returns (B, T, D).
    """
    group = w_q.shape[1] // w_k.shape[1]  # query heads for each key head
    positions = torch.arange(x.shape[1])
    q = rope(split_heads(x @ w_q, n_heads), positions, base)  # (B, H, T, Dh)
    k = rope(split_heads(x @ w_k, n_heads // group), positions, base)  # (B, Hkv, T, Dh)
    v = split_heads(x @ w_v, n_heads // group)
    mixed = attention(q, repeat_kv(k, group), repeat_kv(v, group), causal_mask(x.shape[1]))
    return merge_heads(mixed) @ w_o  # (B, T, D)


def halves_to_pairs(w: Tensor, n_heads: int) -> Tensor:
    """Reorder the columns within each head, from a0 a1 a2 b0 b1 b2 to a0 b0 a1 b1 a2 b2.

    w: (D, H * Dh), where H is n_heads and Dh is even. Returns (D, H * Dh).
    """
    width, columns = w.shape
    halves = w.reshape(width, n_heads, 2, -1)  # (D, H, 2, Dh / 2)
    return halves.transpose(2, 3).reshape(width, columns)


# 11 Inside the model


def record_stream(
    ids: Tensor, weights: dict[str, Any], n_heads: int, base: float, eps: float
) -> Tensor:
    """Record the residual stream: at the embedding, and then after each of the L blocks.

    The arguments are those of transformer. No state gets the final norm. Returns (L + 1, B, T, D).
    """
    states = [embed(ids, weights["table"])]
    for block_weights in weights["blocks"]:
        states.append(block(states[-1], block_weights, n_heads, base, eps))
    return torch.stack(states)


def logit_lens(states: Tensor, final_gain: Tensor, table: Tensor, eps: float) -> Tensor:
    """Find what the model would predict if it stopped at these states: the final norm, the head.

    states: (..., D); final_gain: (D,); table: (V, D). Returns probabilities, (..., V).
    """
    return softmax(tied_head(rms_norm(states, final_gain, eps), table))


def head_score(patterns: Tensor, distance: int) -> Tensor:
    """Find each head's mean weight on the key that is `distance` places before the query.

    patterns: (B, H, T, T) attention weights; distance: 0 to T - 1. Average over the batch, and
    over the queries that have such a key. Returns (H,).
    """
    queries = torch.arange(distance, patterns.shape[-1])
    return patterns[:, :, queries, queries - distance].mean(dim=(0, 2))


# 12 Long sequences


def cache_mask(n_past: int, n_new: int) -> Tensor:
    """Say what n_new tokens may look at, when n_past tokens came before them.

    Each sees all the past, the new tokens before it, and itself.
    Returns (n_new, n_past + n_new) booleans.
    """
    keys = torch.arange(n_past + n_new)
    return keys <= keys[n_past:].unsqueeze(-1)


def cached_attention(
    x: Tensor,
    past_k: Tensor,
    past_v: Tensor,
    w_q: Tensor,
    w_k: Tensor,
    w_v: Tensor,
    w_o: Tensor,
    n_heads: int,
    base: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Run grouped_query_attention for T new tokens, given the keys and values of P earlier ones.

    x: (B, T, D); past_k, past_v: (B, Hkv, P, Dh), where P may be 0; past_k is already turned.
    Returns the output, (B, T, D), and the keys and the values so far, each (B, Hkv, P + T, Dh).
    """
    _, kv_heads, n_past, _ = past_k.shape
    n_new, group = x.shape[1], n_heads // kv_heads
    positions = torch.arange(n_past, n_past + n_new)
    q = rope(split_heads(x @ w_q, n_heads), positions, base)  # (B, H, T, Dh)
    k = torch.cat([past_k, rope(split_heads(x @ w_k, kv_heads), positions, base)], dim=2)
    v = torch.cat([past_v, split_heads(x @ w_v, kv_heads)], dim=2)  # (B, Hkv, P + T, Dh)
    mixed = attention(q, repeat_kv(k, group), repeat_kv(v, group), cache_mask(n_past, n_new))
    return merge_heads(mixed) @ w_o, k, v


def rescale_positions(positions: Tensor, trained_length: int, new_length: int) -> Tensor:
    """Squeeze positions evenly, so that new_length lands on trained_length and 0 stays at 0.

    If new_length is no longer than trained_length, keep their values.
    positions: (T,). Returns (T,).
    """
    return positions * min(1.0, trained_length / new_length)
