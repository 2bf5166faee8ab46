"""Settings of the devices "emulator:sm80" and "emulator:sm90"."""

from collections.abc import Iterator
from contextlib import contextmanager

from estoc import _core
from estoc._config import positive_integer as _positive_integer

__all__ = ["options"]


@contextmanager
def options(
    *, multiprocessors: int | None = None, seed: int | None = None, schedules: int | None = None
) -> Iterator[None]:
    """Changes the emulator's settings, for the whole process, inside a `with` block.

    multiprocessors: the SM count. With few, a small product runs several waves of a persistent kernel.
    seed, schedules: each launch runs under `schedules` orders of its threads, numbered from `seed`, and all must agree.
    """
    before, wanted = _core.emulator_options(), _core.emulator_options()
    for name, value in {"multiprocessors": multiprocessors, "seed": seed, "schedules": schedules}.items():
        if value is not None:
            setattr(wanted, name, _positive_integer(name, value, least=0))
    _core.set_emulator_options(wanted)
    try:
        yield
    finally:
        _core.set_emulator_options(before)
