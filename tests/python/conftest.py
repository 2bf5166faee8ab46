import os
import zlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import estoc
from support import THOROUGH

pytest.register_assert_rewrite("aten_cases")
settings.register_profile(
    "estoc", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("estoc")


def pytest_configure():
    for name in ("ESTOC_DEVICE", "ESTOC_ARCH", "ESTOC_LOG"):
        os.environ.pop(name, None)
    estoc._core.use_tuning(False)  # the user's tuned configs would change the plans
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_collection_modifyitems(config, items):
    if not THOROUGH:
        config.hook.pytest_deselected(items=[item for item in items if "thorough" in item.keywords])
        items[:] = [item for item in items if "thorough" not in item.keywords]


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip. pytest's own -rs prints one for each place."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:7} SKIPPED: {reason.removeprefix('Skipped: ')}")


@pytest.fixture
def random(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(autouse=True)
def small_emulator(request):
    """Emulates few SMs, so that kernels run several waves. Each test gets its own thread interleaving."""
    if "full_size_emulator" in request.keywords:
        yield
        return
    with estoc.emulator.options(multiprocessors=4, seed=zlib.crc32(request.node.name.encode()) % 6, schedules=1):
        yield


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture
def tuning_file(tmp_path, monkeypatch):
    """The path of the tuning file in an empty cache folder. The file does not exist yet."""
    (tmp_path / "cache").mkdir()
    monkeypatch.setenv("ESTOC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/tuning.txt"


@pytest.fixture
def nvrtc():
    try:
        estoc._core.nvrtc_version()
    except estoc.CompileError as error:
        pytest.skip(str(error))
