"""python -m estoc.compat (SCRIPT | -m MODULE) [ARGUMENTS]: runs it with `cutlass` and `cutlass_cppgen` naming estoc."""

import importlib.util
import runpy
import sys
from pathlib import Path

from estoc.compat import install


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return
    if arguments in ([], ["-m"]):
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    install()
    # sys.argv and sys.path are as Python itself would have them.
    if arguments[0] == "-m":
        if importlib.util.find_spec(arguments[1].partition(".")[0]) is None:
            sys.exit(f"estoc.compat: there is no module {arguments[1]}")
        sys.argv[:] = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        return
    script = Path(arguments[0])
    if not script.is_file():
        sys.exit(f"estoc.compat: there is no script {script}")
    sys.argv[:] = arguments
    sys.path[0] = str(script.resolve().parent)
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
