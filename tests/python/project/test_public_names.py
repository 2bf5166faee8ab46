"""A program that was written against a release keeps working."""

import shutil

import pytest

from public_names import CLANG, LISTS, path_of
from support import in_ci


@pytest.mark.parametrize("name", ["python", "pytorch", "command_line", pytest.param("cpp", marks=in_ci)])
def test_public_names_stay(name, request):
    if name == "pytorch":
        request.getfixturevalue("torch")
    if name == "cpp" and not shutil.which(CLANG):
        pytest.skip(f"{CLANG} is not installed")
    released, present = set(path_of(name).read_text().splitlines()), set(LISTS[name]())
    assert sorted(released - present) == [], "these are gone or changed, which breaks users' programs"
    assert sorted(present - released) == [], (
        "run tests/python/helpers/public_names.py to record these"
    )
