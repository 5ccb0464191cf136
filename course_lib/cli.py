"""The `course` command. Each subcommand imports what it needs, so that --help is quick."""

import argparse
import contextlib
import io
import itertools
import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from course_lib.errors import CourseError
from course_lib.learner.folder import WELCOME, find_copies, start

DEFAULT_FOLDER = "my-course"


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console's code page may lack a letter of the folder's name.
        sys.stdout.reconfigure(errors="replace")
    arguments = _parser().parse_args(argv)
    try:
        return arguments.run(arguments)
    except CourseError as error:
        print(f"course: {error}", file=sys.stderr)
    except BrokenPipeError:  # as after `| head`
        sys.stdout = None
    except OSError as error:
        print(f"course: {error.filename}: {error.strerror}.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="course", description="From Bigram to Transformer.")
    parser.add_argument("--version", action="version", version=version("bigram-to-transformer"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    where = f"your course folder (default: the current one if it is one, else ./{DEFAULT_FOLDER})"

    about = "make or update your course folder, and open JupyterLab there"
    command = commands.add_parser("start", help=about, description=about)
    command.add_argument("folder", nargs="?", metavar="DIR", help=where)
    command.add_argument("--no-launch", action="store_true", help="do not open JupyterLab")
    command.set_defaults(run=_start)

    about = "show what is done, and what is next"
    command = commands.add_parser("progress", help=about, description=about)
    command.add_argument("folder", nargs="?", metavar="DIR", help=where)
    command.set_defaults(run=_progress)

    about = "continue a text with a pretrained model, on the parts in the current folder"
    command = commands.add_parser("generate", help=about, description=about)
    add = command.add_argument
    add("prompt", metavar="PROMPT", help="the text to continue, in quotes")
    add(
        "--model",
        required=True,
        metavar="NAME_OR_DIR",
        help="a model's folder, or its Hugging Face name, such as HuggingFaceTB/SmolLM2-135M",
    )
    add("--tokens", type=_number(int, 0), default=50, metavar="N", help="at most N (default: 50)")
    add(
        "--temperature",
        type=_number(float, 0),
        default=0.8,
        metavar="T",
        help="0 always takes the likeliest token (default: 0.8)",
    )
    add("--top-k", type=_number(int, 1), metavar="K", help="draw only from the K likeliest tokens")
    add("--seed", type=_number(int, 0), help="repeat a run exactly (default: a new draw each time)")
    add("--json", action="store_true", help="print only JSON: text, token_ids and seconds")
    command.set_defaults(run=_generate)
    return parser


def _number(kind: type, lowest: int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not kind(text) >= lowest:
            raise argparse.ArgumentTypeError(f"must be {lowest} or more, not {text}")
        if kind(text) > 2**63:
            raise argparse.ArgumentTypeError(f"{text} is too large")
        return kind(text)

    number.__name__ = kind.__name__  # argparse uses it: "invalid int value"
    return number


def _folder(given: str | None) -> Path:
    if given is not None:
        return Path(given).expanduser()
    is_course = find_copies(Path()) or any(Path("parts").glob("*.py"))
    return Path() if is_course else Path(DEFAULT_FOLDER)


def _start(arguments: argparse.Namespace) -> int:
    folder = _folder(arguments.folder)
    changes = start(folder)
    print(f"Your course is in {folder.absolute()}")
    for line in changes or ["everything is up to date"]:
        print(f"  {line}")
    if arguments.no_launch:
        return 0
    print("Opening JupyterLab. Keep this window open; Ctrl-C twice stops it.", flush=True)
    welcome = find_copies(folder)[WELCOME][-1].path.name
    lab = subprocess.Popen([sys.executable, "-m", "jupyterlab", f"./{welcome}"], cwd=folder)
    # Ctrl-C reaches JupyterLab too, and it asks before it shuts down.
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return lab.wait()
    finally:
        signal.signal(signal.SIGINT, previous)


def _progress(arguments: argparse.Namespace) -> int:
    from course_lib.learner.report import progress

    progress(_folder(arguments.folder))
    return 0


def _generate(arguments: argparse.Namespace) -> int:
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
