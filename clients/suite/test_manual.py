"""Each example in docs/clients/ is a part of a tested file: the one that the last link before it names."""

import re

import pytest
from harness import CLIENTS

PAGES = sorted((CLIENTS.parent / "docs" / "clients").glob("*.md"))


def lines(code):
    return "".join(f"\n{line.strip()}" for line in code.splitlines() if line.strip()) + "\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_are_tested_code(page):
    text = page.read_text()
    for block in re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.M | re.S):
        language, code = block.groups()
        if language in ("sh", "text"):
            continue
        links = re.findall(r"\]\((\.\./\.\./[^)#]+)\)", text[: block.start()])
        assert links, f"no link to a file comes before:\n{code}"
        source = lines((page.parent / links[-1]).read_text())
        for part in re.split(r"\n\s*\n", code):
            assert lines(part) in source, f"{links[-1]} does not have:\n{part}"
