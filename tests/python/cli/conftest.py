import importlib.util
from functools import partial

import pytest

from estoc._cli import bench
from estoc._cli.benchmark import harness, host_harness


@pytest.fixture(params=[True, False])
def with_torch(request, monkeypatch):
    """Whether the commands find PyTorch."""
    if request.param:
        request.getfixturevalue("torch")
    else:
        find_spec = importlib.util.find_spec
        monkeypatch.setattr(
            importlib.util, "find_spec", lambda name, *rest: None if name == "torch" else find_spec(name, *rest)
        )
        monkeypatch.setattr(bench, "_has_torch_for_cuda", lambda: False)
    return request.param


@pytest.fixture
def untimed(monkeypatch):
    """Runs estoc and each peer once, and reports one microsecond for each."""
    monkeypatch.setattr(host_harness, "_timer", lambda call, settle_s=0: lambda: (call(), 1.0)[1])
    monkeypatch.setattr(host_harness.HostHarness, "_ceilings", (1e5, 1e4))
    monkeypatch.setattr(harness, "median_times", partial(harness.median_times, rounds=1, pause_s=0))
