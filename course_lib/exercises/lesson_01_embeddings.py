"""The checks for lesson 01, A vector with no context."""

from torch import tensor

from course_lib import reference as ref
from course_lib.checking import Case, Draw, Exercise, case
from course_lib.checking.properties import holds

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
    properties=(
        holds(
            lambda merged, tokens, pair: "".join(merged) == "".join(tokens),
            "Joined together, your tokens no longer spell the original text. Merging should only "
            "remove boundaries: is a token being lost, or used twice?",
        ),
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
        case(
            draw.ids(5, 2, 4).T,
            draw.normal(5, 3),
            about="ids that are not in order in memory, as a slice of longer text will be",
        ),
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
    axes={"ids": "...", "table": "V, D", "return": "..., D"},
    builtins=("embedding",),
)
