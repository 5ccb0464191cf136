"""continue a text with a pretrained model, on the parts in the current folder"""

import argparse
import contextlib
import itertools
import json
import sys
import time
from pathlib import Path

from course_lib.commands.arguments import number


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", metavar="PROMPT", help="the text to continue, in quotes")
    add(
        "--model",
        required=True,
        metavar="NAME_OR_DIR",
        help="a model's folder, or its Hugging Face name, such as HuggingFaceTB/SmolLM2-135M",
    )
    add("--tokens", type=number(int, 0), default=50, metavar="N", help="at most N (default: 50)")
    add(
        "--temperature",
        type=number(float, 0),
        default=0.8,
        metavar="T",
        help="0 always takes the likeliest token (default: 0.8)",
    )
    add("--top-k", type=number(int, 1), metavar="K", help="draw only from the K likeliest tokens")
    add("--seed", type=number(int, 0), help="repeat a run exactly (default: a new draw each time)")
    add("--json", action="store_true", help="print only JSON: text, token_ids and seconds")


def run(arguments: argparse.Namespace) -> int:
    from course_lib.lab.generation import Writer, spell
    from course_lib.lab.pretrained import read_pretrained
    from course_lib.lab.training import seeded
    from course_lib.learner.loading import Loader

    load, out = Loader(), sys.stdout
    # The labels, and anything that a learner's parts print, must not mix with the text.
    with contextlib.redirect_stdout(sys.stderr), seeded(arguments.seed):
        model = read_pretrained(arguments.model)
        ids = model.encode(arguments.prompt)
        model.require_room(ids.shape[1] + arguments.tokens)
        model = model.in_pairs(load("halves_to_pairs"))
        writer = Writer(load, model)
        load.label(with_swaps=False)
        if not Path("parts").is_dir():
            print(
                "There is no parts folder here. To use your code, run this in your course folder."
            )
        started = time.perf_counter()
        new_ids = writer.write(ids, arguments.tokens, arguments.temperature, arguments.top_k)
        if arguments.json:
            token_ids = list(new_ids)
            seconds = time.perf_counter() - started
            text = arguments.prompt + "".join(spell(model, ids, token_ids))
            print(json.dumps({"text": text, "token_ids": token_ids, "seconds": seconds}), file=out)
        else:
            for piece in itertools.chain([arguments.prompt], spell(model, ids, new_ids), ["\n"]):
                print(piece, end="", file=out, flush=True)
    return 0
