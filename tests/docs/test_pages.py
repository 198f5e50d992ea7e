"""Every page of the manual: its code runs, and its links lead somewhere."""

import doctest
import os
import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def python_blocks(page):
    """Each block, with the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    fences = (fence for fence in FENCE.finditer(text) if fence[1] == "python")
    return [(text.count("\n", 0, fence.start(2)), fence[2]) for fence in fences]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(page)], ids=name_of)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in [name for name in os.environ if name.startswith("BATCHJOBS_")]:
        monkeypatch.delenv(variable)
    # A real module, as dataclasses and pydantic look up the module of a class.
    module = types.ModuleType("manual_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    for above, code in python_blocks(page):
        if code.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(
                code, vars(module), page.name, str(page), above
            )
            assert not doctest.DocTestRunner(verbose=False).run(session, clear_globs=False).failed
            vars(module).update(session.globs)
        else:
            # The padding makes a traceback name the page's own line.
            exec(compile("\n" * above + code, page, "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link)] == []


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert [name for name in map(name_of, PAGES[1:]) if f"]({name})" not in readme] == []
