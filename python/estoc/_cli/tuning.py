from collections.abc import Iterator
from contextlib import contextmanager

from estoc import _core


@contextmanager
def tuned_configs(used: bool) -> Iterator[None]:
    """Whether the calls of the whole process use the tuning file, as it is now, inside a `with` block."""
    before = _core.use_tuning(used)
    try:
        yield
    finally:
        _core.use_tuning(before)
