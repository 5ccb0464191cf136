"""Cached decoding through the course's functions, beside transformers' generate, in one run.

Run it on an idle machine: python benchmarks/decoding_speed.py
"""

import contextlib
import io
import statistics
import tempfile
import time

import torch
from transformers import AutoModelForCausalLM

from course_lib import load
from course_lib.lab.generation import Writer
from course_lib.lab.pretrained import read_pretrained

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPT = "The river bank was covered in"
TOKENS, ROUNDS = 64, 7


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as empty,
        contextlib.chdir(empty),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        model = read_pretrained(MODEL).in_pairs(load("halves_to_pairs"))
        writer = Writer(load, model)
    theirs = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    ids = model.encode(PROMPT)

    def generate() -> list[int]:
        output = theirs.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=TOKENS,
            do_sample=False,
            pad_token_id=0,
        )
        return output[0, ids.shape[1] :].tolist()

    contenders = {"course": lambda: list(writer.write(ids, TOKENS)), "transformers": generate}
    first, second = (run() for run in contenders.values())  # this warms both up, too
    assert first == second and len(first) == TOKENS
    speeds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            speeds[name].append(TOKENS / (time.perf_counter() - start))
    for name, values in speeds.items():
        middle = statistics.median(values)
        print(f"{name:<13}{middle:.1f} tokens/s ({min(values):.1f} to {max(values):.1f})")
    ours, yardstick = map(statistics.median, speeds.values())
    print(f"ratio {ours / yardstick:.2f}, on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()
