"""Synchronizes a call with the current streams of its arrays' frameworks, when it runs on another stream."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from estoc import _core
from estoc._calls.arguments import stream_handle
from estoc._calls.frameworks import framework_of
from estoc._calls.frameworks.base import HOST, Framework

# Arrays kept alive until an event, since their allocator does not know that another stream still uses them.
_held: list[tuple[Framework, Any, list[Any]]] = []
_lock = threading.Lock()


def _by_framework(arrays: Iterable[Any]) -> dict[Framework, list[Any]]:
    """It skips what is not an array, so that the call can refuse that by its argument's name."""
    owners: dict[Framework, list[Any]] = {}
    for array in arrays:
        if hasattr(array, "__dlpack_device__"):
            owners.setdefault(framework_of("an array", array), []).append(array)
    return owners


def _is_capturing(framework: Framework, location: int, stream: int) -> bool:
    return stream != 0 and framework.is_capturing(location, stream)


def _wait(framework: Framework, location: int, waiting: int, awaited: int) -> None:
    # A graph can neither wait for work outside it, nor be waited for.
    if _is_capturing(framework, location, waiting) == _is_capturing(framework, location, awaited):
        framework.stream_object(location, waiting).wait_event(framework.record_event(location, awaited))


def _hold(framework: Framework, arrays: list[Any], location: int, stream: int) -> None:
    if _is_capturing(framework, location, stream):
        return
    with _lock:
        _held[:] = [entry for entry in _held if not entry[0].is_complete(entry[1])]
        _held.append((framework, framework.record_event(location, stream), arrays))


@contextmanager
def ordered_on(stream: Any, name: str, first: Any, arrays: Iterable[Any]) -> Iterator[int | None]:
    """Yields the handle of `stream`, or by default that of the current stream of the first array's framework.

    The work waits for what each framework has queued on its current stream. By default, what they queue later waits
    for the work. With a given stream that is left to the caller, but the arrays' memory still outlasts the work.
    """
    framework = framework_of(name, first)
    given = None if stream is None else stream_handle(stream)
    location = framework.view(name, first, given).location
    if location == HOST:
        yield given
        return
    current = framework.current_stream(location)
    handle = current if given is None else given
    owners = _by_framework(arrays)
    elsewhere = {
        owner: own_stream
        for owner in owners
        if (own_stream := owner.current_stream(location)) != handle
        and owner.stream_object(location, handle) is not None
    }
    for owner, own_stream in elsewhere.items():
        _wait(owner, location, handle, own_stream)
    with nullcontext() if handle == current else framework.on_stream(location, handle):
        yield handle
    if not all(owner.shares_streams for owner in owners):
        _core.synchronize(location, handle)
        return
    for owner, own_stream in elsewhere.items():
        if given is None:
            _wait(owner, location, own_stream, handle)
        elif not owner.record_use(owners[owner], stream):
            _hold(owner, owners[owner], location, handle)
