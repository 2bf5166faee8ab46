"""The `estoc` command. Each subcommand is a module with `run`, and `add_arguments` if it takes any."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from estoc import __version__
from estoc._cli import bench, compile, info, tune
from estoc._errors import Error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="estoc", description="Matrix products on GPUs.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"estoc {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="show devices, compilers and the cache").set_defaults(run=info.run)
    for name, command, summary in (
        ("bench", bench, "check and time products beside a peer"),
        ("tune", tune, "time the candidate kernels, and store the fastest for later calls"),
        ("compile", compile, "fill the kernel cache ahead of time, with or without a GPU"),
    ):
        own_parser = commands.add_parser(name, help=summary, allow_abbrev=False)
        command.add_arguments(own_parser)
        own_parser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a case's name may not fit the locale
        sys.stdout.reconfigure(errors="replace")
    arguments = _parser().parse_args(argv)
    try:
        status = int(arguments.run(arguments))
        print(end="", flush=True)  # so that a closed pipe shows here
        return status
    except BrokenPipeError:  # the reader has closed the pipe, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would complain
        return 141
    except (Error, MemoryError, OSError) as error:
        print(f"estoc: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("estoc: interrupted; whatever was finished is kept", file=sys.stderr)
        return 130
