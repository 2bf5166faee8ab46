"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{index}")
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, request):
    torch = request.getfixturevalue("torch") if "torch" in code else None
    if '"cuda"' in code and not torch.cuda.is_available():
        pytest.skip("there is no NVIDIA GPU")
    exec(code, {})


def test_every_cpp_block_is_run():
    blocks = [f"{page.stem}-{index + 1}" for page in PAGES for index in range(page.read_text().count("```cpp"))]
    included = re.findall(r'#include "(.*)\.inc"', (ROOT / "tests/cpp/manual/blocks.cpp").read_text())
    assert sorted(included) == sorted(blocks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)  # a C++ lambda looks like a link
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), f"{target}#{anchor}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
