"""python -m estoc.compat SCRIPT [ARGUMENTS]: runs a script with `cutlass` and `cutlass_cppgen` naming estoc."""

import runpy
import sys
from pathlib import Path

from estoc.compat import install


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        print(__doc__, file=sys.stderr if len(sys.argv) < 2 else sys.stdout)
        sys.exit(2 if len(sys.argv) < 2 else 0)
    script = Path(sys.argv[1])
    if not script.is_file():
        sys.exit(f"estoc.compat: there is no script {script}")
    install()
    # As `python SCRIPT` would have them.
    del sys.argv[0]
    sys.path[0] = str(script.resolve().parent)
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
