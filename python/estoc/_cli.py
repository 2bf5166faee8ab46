import argparse
import sys
from collections.abc import Sequence

from estoc import __version__, _info
from estoc._bench import command as bench
from estoc._errors import Error


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="estoc", description="Matrix products on GPUs.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"estoc {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="show devices, compilers and the cache").set_defaults(run=_info.run)
    bench_parser = commands.add_parser("bench", help="check and time products beside a peer", allow_abbrev=False)
    bench.add_arguments(bench_parser)
    bench_parser.set_defaults(run=bench.run)

    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except (Error, MemoryError, OSError) as error:
        print(f"estoc: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
