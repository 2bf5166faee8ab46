"""Which of several NVRTCs is used. Each NVRTC and driver is a stub library that only reports its version."""

import subprocess

import pytest

from support import output_of

NEEDED = (
    "GetErrorString CreateProgram DestroyProgram CompileProgram GetProgramLogSize GetProgramLog GetCUBINSize GetCUBIN"
)
WHEEL_IN_HOME = ".local/share/estoc/nvidia/cuda_nvrtc/lib"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("libraries")

    def build(place, name, code):
        (root / place).mkdir(parents=True)
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-xc", "-", "-o", root / place / name]
        subprocess.run(command, input=code, text=True, check=True)

    rest = "".join(f"void nvrtc{name}(void) {{}}" for name in NEEDED.split())
    for place, major, minor in [("12.8", 12, 8), ("12.9", 12, 9), ("13.7", 13, 7), (f"home/{WHEEL_IN_HOME}", 12, 10)]:
        version = f"int nvrtcVersion(int* major, int* minor) {{ *major = {major}; *minor = {minor}; return 0; }}"
        build(place, f"libnvrtc.so.{major}", version + rest)
    for driver in (11080, 12040, 13000):
        build(str(driver), "libcuda.so.1", f"int cuDriverGetVersion(int* version) {{ *version = {driver}; return 0; }}")
    return root


def chosen(folder, driver, wheels=(), search_path=(), home="nowhere", loaded=None, **environment):
    files = [str(next((folder / wheel).iterdir())) for wheel in wheels]
    code = f"""
import ctypes, estoc
if {loaded!r}:
    ctypes.CDLL("{folder}/{loaded}/libnvrtc.so.12", ctypes.RTLD_GLOBAL)
estoc._core.suggest_nvrtc({files})
try:
    print(estoc._core.nvrtc_version())
except estoc.CompileError as error:
    print(error)
"""
    path = ":".join(str(folder / str(place)) for place in (driver, *search_path))
    return output_of(code, LD_LIBRARY_PATH=path, HOME=str(folder / home), **{"ESTOC_NVRTC": ""} | environment).strip()


@pytest.mark.parametrize(
    ("driver", "places", "expected"),
    [
        pytest.param(13000, {"wheels": ["12.8", "13.7"]}, "13.7", id="past_an_old_one"),
        pytest.param(12040, {"wheels": ["13.7", "12.9"]}, "12.9", id="past_a_new_one"),
        pytest.param(12040, {"wheels": ["12.8"], "search_path": ["12.9"], "loaded": "12.8"}, "12.9", id="past_torchs"),
        pytest.param(12040, {"wheels": ["13.7", "12.8"], "home": "home"}, "12.10", id="where_the_advice_puts_it"),
        pytest.param(11080, {"wheels": ["12.8", "13.7"]}, "13.7", id="a_new_one_can_still_fill_a_cache"),
    ],
)
def test_the_first_usable_one_is_taken(driver, places, expected, folder):
    assert chosen(folder, driver, **places) == expected


@pytest.mark.parametrize(("driver", "advice"), [(12040, "--target ~/.local/share/estoc"), (13000, "estoc[cuda]")])
def test_the_advice_suits_the_driver(driver, advice, folder):
    message = chosen(folder, driver, ESTOC_NVRTC=str(folder / "12.8/libnvrtc.so.12"))
    assert message.startswith("NVRTC 12.8 (")
    assert advice in message
