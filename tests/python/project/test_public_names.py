"""A program that was written against a release keeps working."""

import shutil

import pytest

from public_names import CLANG, LISTS, documented_words, path_of, public
from support import in_ci


@pytest.mark.parametrize("name", ["python", "pytorch", "command_line", pytest.param("cpp", marks=in_ci)])
def test_public_names_stay(name, request):
    if name == "pytorch":
        request.getfixturevalue("torch")
    if name == "cpp" and not shutil.which(CLANG):
        pytest.skip(f"{CLANG} is not installed")
    released, present = set(path_of(name).read_text().splitlines()), set(LISTS[name]())
    assert sorted(released - present) == [], "these are gone or changed, which breaks users' programs"
    unrecorded = public(present, documented_words()) - released
    assert sorted(unrecorded) == [], "the manual shows these: run tests/python/helpers/public_names.py to record them"


def test_a_name_is_public_if_the_manual_or_a_public_signature_shows_it():
    shown = {"estoc::gemm: void (const Call &)", "estoc::Call::mode #0: Mode", "estoc::Mode has fast"}
    hidden = {"estoc::Call::scratch #1: Buffer", "estoc::Buffer::mode #0: int", "estoc::helper: Buffer ()"}
    assert public(shown | hidden, {"estoc", "gemm", "mode"}) == shown
