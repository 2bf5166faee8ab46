"""The tuning file, as the commands use it."""

from collections.abc import Iterator
from contextlib import contextmanager

from estoc import _core
from estoc._config import Config, library_config


@contextmanager
def tuned_configs(used: bool) -> Iterator[None]:
    """Inside a `with` block, every call of the process uses the tuning file, which is read anew, or ignores it."""
    before = _core.use_tuning(used)
    try:
        yield
    finally:
        _core.use_tuning(before)


def store_tuned_config(device: str, problem: _core.ConfiguredProblem, config: Config | None, note: str) -> None:
    """With no config, the problem's old one is removed."""
    _core.store_tuned_config(device, problem, None if config is None else library_config(config), note)
