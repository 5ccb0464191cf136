"""Lesson 01, A vector with no context."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.exercise import Function
from course_lib.checking.properties import holds
from course_lib.course import Lesson
from course_lib.exercises import downstream
from course_lib.shape_trace import Step, Trace

_VOCAB = list("t eh\nTa.c")  # not sorted, and with characters that tidying up would lose

# encode


def _encode_cases(draw: Draw) -> list[Case]:
    return [
        case("cab", ["a", "b", "c"]),
        case("noon", ["o", "x", "n"]),
        case(" The cat.\n", _VOCAB, about="spaces, a capital and a line break"),
        case("".join(_VOCAB[i] for i in draw.ids(len(_VOCAB), 12)), _VOCAB),
        case("", ["a", "b"], about="no text at all"),
    ]


ENCODE = Exercise(
    ref.encode,
    points=1,
    hints=(
        "A character's id is its position in `vocab`, counting from 0. You need one id for each "
        "character of the text.",
        "Loop over the characters of `text`. For each, find where it stands in `vocab`, and add "
        "that number to a list.",
        "`vocab.index(character)` gives one id. A dict built from `enumerate(vocab)` does the "
        "same job faster. Return the ids as a plain list.",
    ),
    cases=_encode_cases,
    downstream=downstream.encode,
)

ENCODE.mistake(
    "ids-from-one",
    "Each of your ids is 1 too high. Places in a list are counted from 0.",
    lambda text, vocab: [vocab.index(c) + 1 for c in text],
)
ENCODE.mistake(
    "ids-are-character-codes",
    "Your ids are the characters' Unicode numbers, or their places in the alphabet. An id should "
    "be a place in `vocab`, which may hold any characters in any order.",
    lambda text, vocab: [ord(c) for c in text],
    lambda text, vocab: [ord(c) - ord("a") for c in text],
)
ENCODE.mistake(
    "vocab-reordered",
    "Your ids are places in a sorted or rebuilt vocabulary. Decoding will use `vocab` as it was "
    "given, so encoding has to as well.",
    lambda text, vocab: [sorted(vocab).index(c) for c in text],
    lambda text, vocab: [sorted(set(text)).index(c) for c in text],
)
ENCODE.mistake(
    "ids-are-text-positions",
    "Your numbers are places in the text. An id is a place in `vocab`. Which of the two do you "
    "search?",
    lambda text, vocab: [text.index(c) for c in text],
    lambda text, vocab: list(range(len(text))),
    lambda text, vocab: [text.index(c) for c in vocab],
    lambda text, vocab: [text.index(c) for c in vocab if c in text],
)
ENCODE.mistake(
    "ids-in-vocab-order",
    "Your ids come out in the order of the vocabulary, so the order of the text is lost. Which of "
    "the two should the outer loop go through?",
    lambda text, vocab: [i for i, c in enumerate(vocab) if c in text],
    lambda text, vocab: sorted(vocab.index(c) for c in text),
)
ENCODE.mistake(
    "repeats-dropped",
    "A character that comes twice gets only one id from you. The result needs one id for every "
    "character, repeats included. Is there a set or a dict where a list belongs?",
    lambda text, vocab: [vocab.index(c) for c in dict.fromkeys(text)],
)
ENCODE.mistake(
    "text-tidied",
    "Some of the text is changed or dropped before you encode it. Spaces, line breaks and "
    "capitals are tokens like any other.",
    lambda text, vocab: [vocab.index(c) for c in text.lower()],
    lambda text, vocab: [vocab.index(c) for c in text.strip()],
    lambda text, vocab: [vocab.index(c) for c in text if c != " "],
    lambda text, vocab: [vocab.index(c) for c in text if not c.isspace()],
)
ENCODE.mistake(
    "stops-after-first",
    "Only one character is encoded. Is the `return`, or the line that starts the list, inside "
    "your loop?",
    lambda text, vocab: [vocab.index(text[0])] if text else None,
    lambda text, vocab: [vocab.index(c) for c in text[:1]],
    lambda text, vocab: [vocab.index(text[-1])],
)
ENCODE.mistake(
    "last-character-lost",
    "The last character gets no id. `range(n)` already stops before n.",
    lambda text, vocab: [vocab.index(c) for c in text[:-1]],
)
ENCODE.mistake(
    "text-split-into-words",
    "You split the text into words. The tokens here are single characters, and looping over a "
    "string gives those.",
    lambda text, vocab: [vocab.index(word) for word in text.split()],
    lambda text, vocab: [vocab.index(word) for word in text.split(" ")],
)

# decode


def _decode_cases(draw: Draw) -> list[Case]:
    return [
        case([2, 0, 1], ["a", "b", "c"]),
        case([2, 0, 0, 2], ["o", "x", "n"]),
        case([1, 5, 3, 2, 1, 8, 6, 0, 7, 4], _VOCAB, about="spaces and a line break"),
        case([1, 2, 0], ["at", "the", " c"], about="tokens of several characters"),
        case(draw.ids(len(_VOCAB), 12).tolist(), _VOCAB),
        case([], ["a", "b"], about="no ids at all"),
    ]


DECODE = Exercise(
    ref.decode,
    points=1,
    hints=(
        "An id is a position in `vocab`. What stands at that position?",
        "Look up each id in turn, then put the tokens together with nothing between them.",
        '`vocab[i]` is one token, and `"".join(...)` makes one string out of many.',
    ),
    cases=_decode_cases,
    downstream=downstream.decode,
)

DECODE.mistake(
    "tokens-not-joined",
    "You return the right tokens, but as a list. They should be joined into one string.",
    lambda ids, vocab: [vocab[i] for i in ids],
    lambda ids, vocab: str([vocab[i] for i in ids]),
)
DECODE.mistake(
    "joined-with-separator",
    "You put something between the tokens. A space is a token of its own, so nothing should be "
    "added.",
    *(lambda ids, vocab, gap=gap: gap.join(vocab[i] for i in ids) for gap in (" ", ",", ", ")),
    lambda ids, vocab: "".join(vocab[i] + " " for i in ids),
)
DECODE.mistake(
    "ids-off-by-one",
    "Each token is the neighbour of the right one. Ids count from 0, as list indices do, so they "
    "need no adjusting.",
    lambda ids, vocab: "".join(vocab[i - 1] for i in ids),
    lambda ids, vocab: "".join(vocab[i + 1] for i in ids),
)
DECODE.mistake(
    "ids-not-looked-up",
    "Your string is made from the ids themselves. Each id should be looked up in `vocab`.",
    lambda ids, vocab: "".join(map(str, ids)),
    lambda ids, vocab: "".join(map(chr, ids)),
)
DECODE.mistake(
    "loop-index-used",
    "You look up 0, 1, 2, ... in turn, whatever the ids are. Is your loop variable an id, or a "
    "position in the list of ids?",
    lambda ids, vocab: "".join(vocab[i] for i in range(len(ids))),
)
DECODE.mistake(
    "text-reversed",
    "Your text comes out backwards. Is each new token added at the front or at the end?",
    lambda ids, vocab: "".join(vocab[i] for i in reversed(ids)),
)
DECODE.mistake(
    "one-token-kept",
    "Only one token is in your result. Does the loop add to the string or replace it, and does "
    "`return` wait until the loop has ended?",
    lambda ids, vocab: vocab[ids[-1]] if ids else "",
    lambda ids, vocab: vocab[ids[0]] if ids else None,
)
DECODE.mistake(
    "text-stripped",
    "Spaces or line breaks at the ends are lost. They are tokens too, and decoding should give "
    "back exactly what was encoded.",
    lambda ids, vocab: "".join(vocab[i] for i in ids).strip(),
)
DECODE.mistake(
    "vocab-reordered",
    "You look the ids up in a sorted vocabulary. They are places in `vocab` as it was given.",
    lambda ids, vocab: "".join(sorted(vocab)[i] for i in ids),
)
DECODE.mistake(
    "id-zero-dropped",
    "The token with id 0 is left out. It is an ordinary token, although `if i` treats 0 as false.",
    lambda ids, vocab: "".join(vocab[i] for i in ids if i),
)
DECODE.mistake(
    "starts-with-a-space",
    "Your text starts with a space that no id asked for. What does your string hold before the "
    "loop?",
    lambda ids, vocab: " " + ref.decode(ids, vocab),
)

# merge_pair


def _merge_pair_cases(draw: Draw) -> list[Case]:
    return [
        case(list("abc"), ("a", "b")),
        case(list("cab"), ("a", "b")),
        case(list("aaa"), ("a", "a"), about="pairs that overlap"),
        case(list("ababba"), ("a", "b")),
        case(list("aabacb"), ("a", "b")),
        case(list("aaaaa"), ("a", "a"), about="pairs that overlap"),
        case(["th", "e", " ", "t", "he", "the"], ("th", "e"), about="tokens of several characters"),
        case(["e", " ", "t", "e", " "], ("e", " "), about="a space as one of the pair"),
        case(["ca", "b", "a", "bc"], ("a", "b"), about="the pair's letters inside longer tokens"),
        case(["a"], ("a", "b"), about="a single token"),
        case([], ("a", "b"), about="no tokens at all"),
        case(["abc"[i] for i in draw.ids(3, 14)], ("b", "a")),
    ]


MERGE_PAIR = Exercise(
    ref.merge_pair,
    points=2,
    hints=(
        "Walk along the tokens and build a new list. At each place there are two possibilities: "
        "the pair starts here, or it does not.",
        "A merge uses up two tokens, and anything else uses up one. So a `while` loop with an "
        "index of your own suits this better than a `for` loop.",
        "While `i < len(tokens)`: if there is a next token and the two match the pair, append "
        "them glued together and add 2 to `i`. Otherwise append `tokens[i]` and add 1.",
    ),
    cases=_merge_pair_cases,
    downstream=downstream.merge_pair,
    properties=(
        holds(
            lambda merged, tokens, pair: "".join(merged) == "".join(tokens),
            "Joined together, your tokens no longer spell the original text. Merging should only "
            "remove boundaries: is a token being lost, or used twice?",
        ),
    ),
)


def _merger(
    matches: Callable[[list[str], tuple[str, str]], bool] = lambda two, pair: tuple(two) == pair,
    glue: Callable[[list[str]], list[Any]] = lambda two: ["".join(two)],
    after_merge: int = 2,
    otherwise: int = 1,
    stop_short: int = 0,
) -> Function:
    """A right answer, of which each wrong one below changes one thing."""

    def merge(tokens: list[str], pair: tuple[str, str]) -> list[str]:
        merged: list[str] = []
        i = 0
        while i < len(tokens) - stop_short:
            two = tokens[i : i + 2]
            found = matches(two, pair)
            merged += glue(two) if found else two[:1]
            i += after_merge if found else otherwise
        return merged

    return merge


def _either_matches(two: list[str], pair: tuple[str, str]) -> bool:
    return len(two) == 2 and (two[0] == pair[0] or two[1] == pair[1])


def _merge_first(tokens: list[str], pair: tuple[str, str]) -> list[str]:
    for i in range(len(tokens) - 1):
        if tuple(tokens[i : i + 2]) == pair:
            return [*tokens[:i], "".join(pair), *tokens[i + 2 :]]
    return tokens


MERGE_PAIR.mistake(
    "second-token-kept",
    "After a merge, the pair's second token is used again. A merge uses up two tokens, so how far "
    "should you move on? In a `for` loop, changing the loop's variable does not skip a turn.",
    _merger(after_merge=1),
    _merger(after_merge=1, stop_short=1),
)
MERGE_PAIR.mistake(
    "last-token-lost",
    "The last token is dropped when it is not part of a merge. Your loop stops one short so that "
    "it can look ahead; what happens to the token that is left?",
    _merger(stop_short=1),
)
MERGE_PAIR.mistake(
    "last-token-repeated",
    "When the tokens end with the pair, the last one appears twice: in the merge, and again "
    "alone. Add a leftover token only if there is one.",
    lambda tokens, pair: _merger(stop_short=1)(tokens, pair) + tokens[-1:],
    lambda tokens, pair: [*_merger(stop_short=1)(tokens, pair), tokens[-1]],
)
MERGE_PAIR.mistake(
    "looks-past-the-end",
    "At the last token you look at the one after it, and there is none. Check that a next token "
    "exists before you compare it.",
    _merger(lambda two, pair: two[0] == pair[0] and two[1] == pair[1]),
    _merger(lambda two, pair: (two[0], two[1]) == pair),
)
MERGE_PAIR.mistake(
    "first-merge-only",
    "You merge the pair the first time that it appears, and no more. It should be merged wherever "
    "it stands. Does a `return` or a `break` end the loop early?",
    _merge_first,
)
MERGE_PAIR.mistake(
    "never-merges",
    "Your tokens come back with nothing merged. Is your comparison ever true? `pair` is a tuple "
    "and a slice of `tokens` is a list, and in Python a list never equals a tuple.",
    _merger(lambda two, pair: False),
)
MERGE_PAIR.mistake(
    "pair-in-either-order",
    "You also merge the two tokens when they stand the other way round. Order matters: `pair[0]` "
    "must come first.",
    _merger(lambda two, pair: sorted(two) == sorted(pair)),
    _merger(lambda two, pair: len(two) == 2 and set(two) <= set(pair)),
    _merger(lambda two, pair: tuple(two[::-1]) == pair),
)
MERGE_PAIR.mistake(
    "half-of-pair-checked",
    "You merge when only one of the two tokens matches. Both have to.",
    _merger(lambda two, pair: len(two) == 2 and two[0] == pair[0]),
    _merger(lambda two, pair: two[1:] == [pair[1]]),
    _merger(_either_matches),
    lambda tokens, pair: _merger(_either_matches, lambda two: ["".join(pair)])(tokens, pair),
)
MERGE_PAIR.mistake(
    "compares-joined-text",
    "You merge any two tokens that spell the same text as the pair, even when they are split in "
    "another place. Compare the tokens one by one.",
    _merger(lambda two, pair: "".join(two) == "".join(pair)),
    _merger(lambda two, pair: len(two) == 2 and "".join(two) == "".join(pair)),
)
MERGE_PAIR.mistake(
    "merges-from-the-right",
    "Where pairs overlap, you merge the right-hand one. The rule is to work from left to right.",
    lambda tokens, pair: _merger(glue=lambda two: [two[1] + two[0]])(tokens[::-1], pair[::-1])[
        ::-1
    ],
)
MERGE_PAIR.mistake(
    "glued-wrongly",
    "You find the pair, but the new token is not its two parts in order with nothing between "
    "them. Look at what you append.",
    _merger(glue=lambda two: [two[1] + two[0]]),
    _merger(glue=lambda two: [" ".join(two)]),
    _merger(glue=lambda two: two[:1]),
    _merger(glue=lambda two: []),
)
MERGE_PAIR.mistake(
    "skips-too-far",
    "You move on too far, so some tokens are never looked at. A merge uses up two tokens, and "
    "anything else uses up one.",
    _merger(otherwise=2),
    _merger(after_merge=3),
)
MERGE_PAIR.mistake(
    "final-pair-missed",
    "You miss the pair when it is at the very end. Your test for there being a next token stops "
    "one place too early.",
    lambda tokens, pair: ref.merge_pair(tokens[:-1], pair) + tokens[-1:],
)
MERGE_PAIR.mistake(
    "pair-not-glued",
    "You find the pair, but put it in the list as a tuple or a list. It should become one string.",
    _merger(glue=lambda two: [tuple(two)]),
    _merger(glue=lambda two: [two]),
)
MERGE_PAIR.mistake(
    "replaces-in-joined-text",
    "You join the tokens into one string and replace the pair there, so it also matches the ends "
    "of longer tokens. Compare whole tokens.",
    *(
        lambda tokens, pair, gap=gap: (
            gap.join(tokens).replace(gap.join(pair), "".join(pair)).split(gap)
        )
        for gap in "| "
    ),
)

# embed


def _embed_cases(draw: Draw) -> list[Case]:
    return [
        case(tensor([2, 0, 2, 1]), tensor([[0.5, 1.0], [2.0, -3.0], [4.0, 5.0]])),
        case(tensor([[2, 0, 1], [1, 1, 0], [0, 2, 2]]), draw.normal(3, 3)),
        case(tensor([[4, 0, 2], [3, 5, 2]]), draw.normal(7, 4)),
        case(tensor(3), draw.normal(5, 2), about="a single id, with no axes"),
        case(draw.ids(6, 3, 1, 2), draw.normal(6, 5)),
    ]


EMBED = Exercise(
    ref.embed,
    points=1,
    hints=(
        "There is no arithmetic in this one. How would you get the vector of the single token 3?",
        "Indexing a matrix with one number gives a row. torch also lets you index with a whole "
        "tensor of numbers, and gives a row for each.",
        "Index `table` with `ids`, in square brackets. The result has the axes of `ids`, followed "
        "by D.",
    ),
    cases=_embed_cases,
    downstream=downstream.embed,
    axes={"ids": "...", "table": "V, D", "return": "..., D"},
    builtins=("embedding",),
)

EMBED.mistake(
    "embed-takes-columns",
    "You take columns of the table. Each token owns a row: the table is (V, D), with tokens along "
    "its first axis.",
    lambda ids, table: table[:, ids],
    lambda ids, table: table.T[ids],
)
EMBED.mistake(
    "embed-off-by-one",
    "Each token gets its neighbour's row. Ids count from 0, as rows do, so they need no adjusting.",
    lambda ids, table: table[ids - 1],
    lambda ids, table: table[ids + 1],
)
EMBED.mistake(
    "embed-multiplies-ids",
    "You multiply the table by the ids. An id is only a name, and token 6 is not twice token 3. "
    "Use it to choose a row.",
    lambda ids, table: ids.float() @ table,
    lambda ids, table: ids @ table,
)
EMBED.mistake(
    "embed-by-position",
    "You take rows 0, 1, 2, ... in turn, whatever the ids are. A vector should depend on which "
    "token it is, and not on where it stands.",
    lambda ids, table: table[: len(ids)],
    lambda ids, table: table[torch.arange(len(ids))],
    lambda ids, table: table[: ids.shape[-1]],
)
EMBED.mistake(
    "embed-pools-tokens",
    "You combine the tokens' vectors into one. Each token should keep its own.",
    *(
        lambda ids, table, pool=pool, axis=axis: pool(table[ids], axis)
        for pool in (torch.sum, torch.mean)
        for axis in (0, -2)
    ),
)
EMBED.mistake(
    "embed-scaled",
    "Your vectors are the table's rows times the square root of D, as in the first transformer "
    "paper. Here a row is used as it is.",
    lambda ids, table: table[ids] * math.sqrt(table.shape[1]),
    convention=True,
)
EMBED.mistake(
    "embed-stops-at-one-hot",
    "You return one-hot vectors, of length V. They say which row to take; the row itself, of "
    "length D, is wanted.",
    lambda ids, table: torch.eye(len(table))[ids],
    lambda ids, table: torch.eye(len(table)).long()[ids],
)
EMBED.mistake(
    "embed-loses-order",
    "Your rows come out sorted, reversed or without their repeats. There should be one for each "
    "id, in the order of the ids.",
    lambda ids, table: table[ids.sort(-1).values],
    lambda ids, table: table[ids.unique()],
    lambda ids, table: table[ids.flip(-1)],
)
EMBED.mistake(
    "embed-one-row-for-all",
    "All your tokens get the same row. Each id should choose its own.",
    lambda ids, table: table[ids * 0],
    lambda ids, table: table[ids * 0 + ids.flatten()[0]],
)
EMBED.mistake(
    "embed-counts-from-the-end",
    "You count the rows from the bottom of the table. Token 0 owns the first.",
    lambda ids, table: table.flip(0)[ids],
    lambda ids, table: table[-ids],
)
EMBED.mistake(
    "embed-wraps-ids",
    "Some ids are wrapped round or cut off before the lookup. Every id is below V already, and "
    "can be used as it is.",
    lambda ids, table: table[(ids + 1) % len(table)],
    lambda ids, table: table[ids % table.shape[1]],
    lambda ids, table: table[ids.clamp(max=table.shape[1] - 1)],
    lambda ids, table: table[(ids - 1).clamp(min=0)],
    lambda ids, table: table[(ids + 1).clamp(max=len(table) - 1)],
)
EMBED.mistake(
    "embed-blanks-token-zero",
    "Token 0 gets a vector of zeros from you, as padding does in some libraries. Here it is an "
    "ordinary token.",
    lambda ids, table: table[ids] * (ids != 0).unsqueeze(-1),
)
EMBED.mistake(
    "embed-operands-swapped",
    "You index the ids with the table. It is the table that holds the rows, and the ids that say "
    "which.",
    lambda ids, table: ids[table],
)
EMBED.mistake(
    "one-hot-too-short",
    "Your one-hot vectors are only as long as the largest id needs. They have to be V long, to "
    "match the table.",
    lambda ids, table: torch.nn.functional.one_hot(ids).float() @ table,
)


# The lesson

TRACE = Trace(
    (
        Step("ids", lambda T: torch.zeros(1, T, dtype=torch.long), makes="ids"),
        Step("embed", lambda embed, ids, table: embed(ids, table), {"table": "V D"}),
    )
)
LESSON = Lesson(
    "A vector with no context",
    "How does text become numbers?",
    exercises=[ENCODE, DECODE, MERGE_PAIR, EMBED],
    pieces={"tokens": [ENCODE, DECODE, MERGE_PAIR], "embed": [EMBED]},
    trace=TRACE,
)
