"""The map of the course: which lessons there are, and what is written in each."""

import difflib
from dataclasses import dataclass

from course_lib.errors import CourseError


@dataclass(frozen=True)
class Lesson:
    name: str  # the notebook's file name, without .ipynb
    title: str
    question: str
    exercises: tuple[str, ...]

    @property
    def number(self) -> str:
        return self.name[:2]


LESSONS = (
    Lesson(
        "00_tensors",
        "From scalars to tensors",
        "How do you run a million neurons at once?",
        ("linear", "softmax", "cross_entropy"),
    ),
    Lesson(
        "01_embeddings",
        "A vector with no context",
        "How does text become numbers?",
        ("encode", "decode", "merge_pair", "embed"),
    ),
    Lesson(
        "02_bigram",
        "The bigram MLP",
        "How far can you get by looking at one token?",
        ("shift_targets", "count_table", "mlp", "tied_head", "train_step", "sample_next"),
    ),
    Lesson(
        "03_attention",
        "Attention",
        "How can one token read another?",
        ("causal_mask", "attention_weights", "attention", "sees_future"),
    ),
    Lesson(
        "04_heads",
        "Heads",
        "How can it read several at once?",
        ("split_heads", "merge_heads", "multi_head_attention"),
    ),
    Lesson(
        "05_residuals",
        "Residuals",
        "Why does a deeper model learn less?",
        ("residual_step", "stack"),
    ),
    Lesson(
        "06_normalisation",
        "Normalisation",
        "What keeps the numbers from blowing up?",
        ("layer_norm", "rms_norm", "pre_norm_step"),
    ),
    Lesson(
        "07_rope",
        "RoPE",
        "How does attention know how far back a token is?",
        ("rope_frequencies", "rope", "acts_like_rope", "rope_attention"),
    ),
    Lesson(
        "08_swiglu",
        "SwiGLU",
        "Can one feature control another?",
        ("silu", "swiglu", "matched_hidden_width"),
    ),
    Lesson(
        "09_transformer",
        "Your transformer",
        "What does each part earn, once they all work together?",
        ("block", "transformer", "count_parameters"),
    ),
    Lesson(
        "10_real_model",
        "A real model",
        "Will your functions run somebody else's weights?",
        ("repeat_kv", "grouped_query_attention", "halves_to_pairs"),
    ),
    Lesson(
        "11_inside",
        "Inside the model",
        "Where do the two banks part?",
        ("record_stream", "logit_lens", "head_score"),
    ),
    Lesson(
        "12_long_sequences",
        "Long sequences",
        "What goes wrong when the text gets long?",
        ("cache_mask", "cached_attention", "rescale_positions"),
    ),
)

# Every exercise, in course order.
LESSON_OF = {name: lesson for lesson in LESSONS for name in lesson.exercises}


def require_lesson(number: object) -> Lesson:
    """Return the lesson with a number such as "03"."""
    for lesson in LESSONS:
        if lesson.number == str(number).zfill(2):
            return lesson
    raise CourseError(f'There is no lesson {number!r}. They go from "00" to "{lesson.number}".')


def require_exercise(name: object) -> str:
    """Return the name if an exercise has it; otherwise say which was probably meant."""
    if isinstance(name, str) and name in LESSON_OF:
        return name
    close = difflib.get_close_matches(str(name), LESSON_OF, n=1)
    advice = f"Did you mean {close[0]!r}?" if close else f"They are: {', '.join(LESSON_OF)}."
    raise CourseError(f"No exercise is called {name!r}. {advice}")
