"""Orders a call with the streams of its arrays, where it runs on another."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from estoc import _core
from estoc._calls.arguments import stream_handle
from estoc._calls.frameworks import HOST, Framework, framework_of

# Arrays that an allocator would hand out again too early, each with the event after their last use.
_held: list[tuple[Framework, Any, list[Any]]] = []
_lock = threading.Lock()


def _by_framework(arrays: Iterable[Any]) -> dict[Framework, list[Any]]:
    """What is no array is left for the call to refuse by its name."""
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
        _held[:] = [entry for entry in _held if not entry[0].has_passed(entry[1])]
        _held.append((framework, framework.record_event(location, stream), arrays))


@contextmanager
def ordered_on(stream: Any, name: str, first: Any, arrays: Iterable[Any]) -> Iterator[int | None]:
    """Gives the handle of `stream`, or by default that of the first array's framework.

    The work comes after what each array's framework has queued on its current stream. By default, what those queue next
    comes after the work; on a given stream that is the caller's affair, but the arrays' memory outlasts the work.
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
