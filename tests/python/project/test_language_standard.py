"""Under C++17 a public header gives one error, which asks for C++20."""

import re
import shutil
import subprocess

import pytest

from support import ROOT, in_ci

FOLDERS = [ROOT / "include", ROOT / "compat/include"]
USUAL = ["estoc/estoc.hpp", "estoc/op/gemm.hpp", "estoc/host/testing.hpp", "estoc_compat/device_gemm.hpp"]
# These hold only macros or a plain struct, and are valid C++17.
PLAIN = ["estoc/arch/wgmma_registers.hpp", "estoc/operand/work_tile.hpp", "estoc_compat/features.hpp"]
# These start with a vendor's own header, which g++ may not have.
VENDORS = ["estoc/arch/cuda_host.hpp", "estoc/arch/hip_host.hpp", "estoc/arch/runtime_memory.hpp"]
EVERY = sorted(str(path.relative_to(folder)) for folder in FOLDERS for path in folder.rglob("*.hpp"))
COMMANDS = {
    "g++": ["g++", "-fsyntax-only", "-DESTOC_EMULATED"],
    "clang++-19": ["clang++-19", "-fsyntax-only", "-DESTOC_EMULATED"],
    "nvcc": ["nvcc", "-c", "-x", "cu"],
}


def errors_of(compiler, header, folder):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    (folder / "user.cpp").write_text(f"#include <{header}>\n")
    command = [*COMMANDS[compiler], "-std=c++17", *(f"-I{path}" for path in FOLDERS), "user.cpp"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return re.findall(r"error: .*", finished.stdout + finished.stderr)


@pytest.mark.parametrize("header", USUAL)
@pytest.mark.parametrize("compiler", ["g++", *(pytest.param(name, marks=in_ci) for name in ("clang++-19", "nvcc"))])
def test_usual_headers(compiler, header, tmp_path):
    (error,) = errors_of(compiler, header, tmp_path)
    assert "estoc needs C++20" in error


@pytest.mark.thorough
def test_every_header(tmp_path):
    found = {header: errors_of("g++", header, tmp_path) for header in EVERY if header not in PLAIN + VENDORS}
    assert {header: errors for header, errors in found.items() if len(errors) != 1 or "C++20" not in errors[0]} == {}
