"""The answers, against implementations that owe them nothing: torch, plain loops, transformers."""

import cmath
import math
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import randn
from torch.testing import assert_close

from course_lib import reference as ref
from course_lib.lab import count_numbers


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_elementary_functions_match_torch():
    x, w, b = randn(2, 3, 5) + 1, randn(5, 7), randn(7)
    gain, bias, ids = randn(5), randn(5), torch.randint(5, (2, 3))
    assert_close(ref.linear(x, w, b), F.linear(x, w.T, b))
    assert_close(ref.embed(ids, w), F.embedding(ids, w))
    assert_close(ref.tied_head(x, w.T), F.linear(x, w.T))
    assert_close(ref.layer_norm(x, gain, bias, 0.1), F.layer_norm(x, (5,), gain, bias, 0.1))
    assert_close(ref.rms_norm(x, gain, 0.1), F.rms_norm(x, (5,), gain, 0.1))
    assert_close(ref.silu(x * 50), F.silu(x * 50))
    assert_close(ref.mlp(x, w, w.T), F.linear(F.relu(F.linear(x, w.T)), w))


@pytest.mark.parametrize("size", [1, 1e4])
def test_softmax_and_cross_entropy_match_torch(size):
    logits, targets = randn(2, 3, 5) * size, torch.randint(1, 5, (2, 3))
    logits[0, :, 0] = -math.inf
    assert_close(ref.softmax(logits), logits.softmax(-1))
    assert_close(ref.cross_entropy(logits, targets), F.cross_entropy(logits.mT, targets))


@given(st.text())
def test_decoding_undoes_encoding(text):
    vocab = sorted(set(text), reverse=True)
    assert ref.encode(text, vocab) == [vocab.index(character) for character in text]
    assert ref.decode(ref.encode(text, vocab), vocab) == text


@given(st.text("ab"), st.sampled_from(["aa", "ab", "ba"]))
def test_merging_is_str_replace(text, pair):
    wanted = [pair if token == "X" else token for token in text.replace(pair, "X")]
    assert ref.merge_pair(list(text), tuple(pair)) == wanted


def test_targets_and_counts_are_the_neighbours():
    ids = torch.randint(4, (50,))
    pairs = [(int(ids[i]), int(ids[i + 1])) for i in range(49)]
    assert list(zip(*(t.tolist() for t in ref.shift_targets(ids)), strict=True)) == pairs
    counts = Counter(pairs)
    assert ref.count_table(ids, 5).tolist() == [[counts[a, b] for b in range(5)] for a in range(5)]


def test_train_step_follows_the_gradient_worked_by_hand():
    logits = torch.zeros(1, 1, 2, requires_grad=True)
    logits.grad = torch.full_like(logits, 99)  # left over from an earlier batch
    optimizer = torch.optim.SGD([logits], lr=0.2)
    loss = ref.train_step(lambda ids: logits, torch.tensor([[0]]), torch.tensor([[1]]), optimizer)
    assert loss == pytest.approx(math.log(2))
    assert logits.flatten().tolist() == pytest.approx([-0.1, 0.1])


def test_sampling_follows_the_last_row_at_its_temperature():
    logits = torch.tensor([[50.0, 0.0], [0.0, math.log(3)]])
    draws = [ref.sample_next(logits, 0.5) for _ in range(2000)]
    assert sum(draws) / 2000 == pytest.approx(0.9, abs=0.03)


def test_attention_matches_torch():
    q, k, v = randn(2, 3, 4), randn(2, 5, 4), randn(2, 5, 6)
    mask = torch.rand(3, 5) > 0.5
    mask[:, 2] = True
    assert_close(ref.attention(q, k, v, mask), F.scaled_dot_product_attention(q, k, v, mask))
    assert ref.causal_mask(4).tolist() == [[j <= i for j in range(4)] for i in range(4)]


def test_multi_head_attention_matches_torch():
    x, (w_q, w_k, w_v, w_o) = randn(2, 5, 12), randn(4, 12, 12) / 3
    layer = torch.nn.MultiheadAttention(12, 3, bias=False, batch_first=True)
    layer.load_state_dict(
        {"in_proj_weight": torch.cat([w_q.T, w_k.T, w_v.T]), "out_proj.weight": w_o.T}
    )
    wanted, _ = layer(x, x, x, attn_mask=torch.ones(5, 5).triu(1).bool())
    assert_close(ref.multi_head_attention(x, w_q, w_k, w_v, w_o, 3), wanted)


def test_rope_is_multiplication_of_complex_numbers():
    x, positions = randn(3, 6), [2.0, 3.5, 40.0]
    wanted = [
        complex(*x[t, 2 * i : 2 * i + 2].tolist()) * cmath.exp(1j * p * 100 ** (-i / 3))
        for t, p in enumerate(positions)
        for i in range(3)
    ]
    turned = ref.rope(x, torch.tensor(positions), 100.0)
    assert_close(turned, torch.view_as_real(torch.tensor(wanted)).reshape(3, 6))


def test_small_cases_worked_by_hand():
    assert ref.stack(torch.tensor(1.0), [lambda x: 2 * x, lambda x: x * x]) == 12
    assert [ref.matched_hidden_width(width) for width in (6, 64, 512)] == [16, 170, 1365]
    assert not ref.sees_future(lambda x: x.cumsum(1), randn(1, 4, 2))
    assert ref.sees_future(lambda x: x.roll(-1, 1), randn(1, 4, 2))
    assert ref.acts_like_rope(lambda x, positions: ref.rope(x, -positions, 50.0))
    assert not ref.acts_like_rope(lambda x, positions: x)


def test_the_probes_on_cases_worked_by_hand():
    patterns = torch.tensor([[[[1, 0, 0], [0.9, 0.1, 0], [0.1, 0.7, 0.2]]]])
    assert [ref.head_score(patterns, d).item() for d in (1, 2)] == pytest.approx([0.8, 0.1])
    assert ref.rescale_positions(torch.tensor([1, 255]), 64, 256).tolist() == [0.25, 63.75]
    assert ref.rescale_positions(torch.tensor([1, 31]), 64, 32).tolist() == [1, 31]


def test_the_transformer_is_a_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    vocab, width, hidden, n_heads = 11, 24, 20, 3
    config = LlamaConfig(
        vocab_size=vocab,
        hidden_size=width,
        intermediate_size=hidden,
        num_hidden_layers=2,
        num_attention_heads=n_heads,
        rms_norm_eps=0.01,
        rope_parameters={"rope_type": "default", "rope_theta": 500.0},
        tie_word_embeddings=True,
    )
    llama = LlamaForCausalLM(config).requires_grad_(False)
    for parameter in llama.parameters():
        parameter.normal_(0.1, 0.4)

    def paired(w):  # Llama pairs the two halves of a head; the course pairs neighbours
        return w.T.reshape(width, n_heads, 2, -1).mT.reshape(width, width)

    blocks = [
        {
            "attention_gain": layer.input_layernorm.weight,
            "w_q": paired(layer.self_attn.q_proj.weight),
            "w_k": paired(layer.self_attn.k_proj.weight),
            "w_v": layer.self_attn.v_proj.weight.T,
            "w_o": layer.self_attn.o_proj.weight.T,
            "mlp_gain": layer.post_attention_layernorm.weight,
            "w_gate": layer.mlp.gate_proj.weight.T,
            "w_up": layer.mlp.up_proj.weight.T,
            "w_down": layer.mlp.down_proj.weight.T,
        }
        for layer in llama.model.layers
    ]
    weights = {
        "table": llama.model.embed_tokens.weight,
        "blocks": blocks,
        "final_gain": llama.model.norm.weight,
    }
    ids = torch.randint(vocab, (2, 7))
    logits = ref.transformer(ids, weights, n_heads, 500.0, 0.01)
    assert_close(logits, llama(ids).logits, atol=1e-4, rtol=1e-4)
    states = ref.record_stream(ids, weights, n_heads, 500.0, 0.01)
    hidden_states = llama(ids, output_hidden_states=True).hidden_states  # the last is normalised
    assert_close(states[:-1], torch.stack(hidden_states[:-1]), atol=1e-4, rtol=1e-4)
    lens = ref.logit_lens(states[-1], weights["final_gain"], weights["table"], 0.01)
    assert_close(lens, llama(ids).logits.softmax(-1), atol=1e-4, rtol=1e-4)
    assert ref.count_parameters(vocab, width, hidden, 2) == llama.num_parameters()
    assert count_numbers(weights) == llama.num_parameters()
