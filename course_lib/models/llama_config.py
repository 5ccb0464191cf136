"""Reading a Llama's config.json, and refusing what the course's transformer does not implement."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from course_lib.errors import CourseError
from course_lib.models.hub import bad_file

# Settings that change the arithmetic, and the one value of each that the course implements.
PLAIN_LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "attention_bias": False,
    "mlp_bias": False,
    "hidden_act": "silu",
    "rope_type": "default",
    "partial_rotary_factor": 1,
    "rope_interleaved": False,
    "quantization_config": None,
    "auto_map": None,  # code of the model's own
}


@dataclass(frozen=True)
class Config:
    vocab_size: int
    width: int
    hidden_width: int
    n_blocks: int
    n_heads: int
    n_kv_heads: int
    head_width: int
    base: float
    eps: float
    max_tokens: int
    tied: bool
    end_ids: tuple[int, ...]  # tokens with which the model ends its text


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise bad_file(path, error) from None
    if not isinstance(content, dict):
        raise bad_file(path, "it is not a JSON object")
    return content


def read_config(folder: Path) -> Config:
    """Read the old spelling (rope_theta, rope_scaling) or the new one (rope_parameters)."""
    settings = {k: v for k, v in read_json(folder / "config.json").items() if v is not None}
    if settings.get("model_type") != "llama":
        raise _unimplemented("model_type", settings.get("model_type"))
    for name in ("rope_parameters", "rope_scaling"):
        rope = settings.get(name, {})
        if not isinstance(rope, dict):
            raise _unimplemented(name, rope)
        kind = rope.get("rope_type", rope.get("type", "default"))
        if kind != "default":
            raise _unimplemented(f"the RoPE scaling type in {name}", kind)
        if rope.keys() - {"rope_type", "type", "rope_theta", "partial_rotary_factor"}:
            raise _unimplemented(name, rope)
        settings |= rope
    for name, plain in PLAIN_LLAMA.items():
        if settings.get(name, plain) != plain:
            raise _unimplemented(name, settings[name])

    def number(name: str, default: float | None = None, kind: Any = int) -> Any:
        value = settings.get(name, default)
        if not isinstance(value, kind) or not 0 < value < math.inf:
            raise CourseError(f"config.json needs a positive number for {name}, not {value!r}.")
        return value

    width, n_heads = number("hidden_size"), number("num_attention_heads")
    config = Config(
        vocab_size=number("vocab_size"),
        width=width,
        hidden_width=number("intermediate_size"),
        n_blocks=number("num_hidden_layers"),
        n_heads=n_heads,
        n_kv_heads=number("num_key_value_heads", n_heads),
        head_width=number("head_dim", width // n_heads),
        base=float(number("rope_theta", 10_000, int | float)),
        eps=float(number("rms_norm_eps", 1e-6, int | float)),
        max_tokens=number("max_position_embeddings", 2048),
        tied=bool(settings.get("tie_word_embeddings")),
        end_ids=_end_ids(folder, settings),
    )
    if config.n_heads % config.n_kv_heads or config.head_width % 2:
        raise CourseError(
            "In config.json, num_attention_heads must be a multiple of num_key_value_heads, "
            "and a head's width must be even."
        )
    return config


def _end_ids(folder: Path, settings: dict[str, Any]) -> tuple[int, ...]:
    if (path := folder / "generation_config.json").exists():
        settings = settings | read_json(path)
    ids = settings.get("eos_token_id")
    return tuple(ids) if isinstance(ids, list) else () if ids is None else (ids,)


def _unimplemented(name: str, value: object) -> CourseError:
    return CourseError(
        f"This model's config.json has {name} = {json.dumps(value)}, which the course does not "
        "implement. It runs plain Llama models, such as HuggingFaceTB/SmolLM2-135M."
    )
