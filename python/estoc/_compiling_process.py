"""A process that compiles kernels into the cache. NVRTC's locks would keep threads from using many cores.

Unlike those of multiprocessing it does not import the user's script, which may have no guard against that.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress

from estoc import _core
from estoc._errors import Error


class CompilingProcess:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1", "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def compile(self, name: str, code: str, capability: int) -> None:
        """After any failure the kernel is not in the cache, so whoever loads it compiles it and gets the error."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{json.dumps([name, code, capability])}\n".encode())
            self._process.stdout.readline()

    def close(self) -> None:
        with self._process:
            self._process.kill()


if __name__ == "__main__":
    for line in sys.stdin:
        with suppress(Error):
            _core.cached_cubin_size(*json.loads(line))
        print(flush=True)
