"""Each folder depends only on those before it, and only arch/ knows the target."""

import re

import pytest

import estoc
from support import ROOT

HEADERS = ["core", "arch", "tile", "spec", "operand", "scheduler", "epilogue", "kernel", "launch", "op", "host"]
SOURCES = ["support", "plan", "jit", "device", "api"]


@pytest.mark.parametrize(
    ("root", "order", "pattern"),
    [("include/estoc", HEADERS, r"#include <estoc/(\w+)/"), ("src", SOURCES, r'#include "(\w+)/')],
)
def test_folders_depend_only_on_earlier_ones(root, order, pattern):
    assert sorted(path.name for path in (ROOT / root).iterdir() if path.is_dir()) == sorted(order)
    for position, folder in enumerate(order):
        for path in (ROOT / root / folder).rglob("*.[ch]pp"):
            assert set(re.findall(pattern, path.read_text())) <= set(order[: position + 1]), path


def test_only_arch_has_assembly_and_target_conditionals():
    for folder in HEADERS[2:]:
        for path in (ROOT / "include/estoc" / folder).rglob("*.hpp"):
            assert not re.search(r"\basm\b|^#\s*if", path.read_text(), re.MULTILINE), path


def test_versions_agree():
    assert f'version = "{estoc.__version__}"' in (ROOT / "pyproject.toml").read_text()
    assert f"estoc VERSION {estoc.__version__} " in (ROOT / "CMakeLists.txt").read_text()
