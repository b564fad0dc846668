"""The examples in the README and the manual run, and show their true output."""

import doctest
import re
from pathlib import Path

import pytest

import tensorcalc as tc
from benchmarks import headline

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    """Each fenced block in one of the languages, after the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    for match in FENCE.finditer(text):
        if match[1] in languages:
            yield text.count("\n", 0, match.start(2)), match[2]


@every_page
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the tutorial saves its plots
    namespace = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failures = []
    for offset, code in blocks(page, "python", "pycon"):
        if code.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(code, namespace, page.name, str(page), offset)
            runner.run(session, out=failures.append, clear_globs=False)
            namespace.update(session.globs)
        else:
            # The padding makes a traceback give the line's number in the page.
            exec(compile("\n" * offset + code, str(page), "exec"), namespace)
    assert not failures, "".join(failures)


@pytest.mark.parametrize("name", [name for name in tc.__all__ if not name.endswith(("Error", "Warning"))])
def test_docstrings_have_true_examples(name):
    public = {each: getattr(tc, each) for each in tc.__all__}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failures = []
    for session in doctest.DocTestFinder().find(public[name], name, module=False, globs=public):
        runner.run(session, out=failures.append)
    assert runner.tries
    assert not failures, "".join(failures)


def test_chart_of_speed_has_the_present_figures():
    picture = (ROOT / "docs" / "images" / "speed.svg").read_text(encoding="utf-8")
    drawn = re.findall(r'id="ratio-[^"]*">\s*<text[^>]*>([\d.]+)×<', picture)
    written = [ratio for bars in headline.figures().values() for _, ratio in bars]
    assert list(map(float, drawn)) == written, "Draw it again: python -m benchmarks.headline"


def test_gallery_has_every_example():
    gallery = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    scripts = sorted((ROOT / "examples").glob("*.py"))
    assert [script.name for script in scripts if f"(../examples/{script.name})" not in gallery] == []


@every_page
def test_tensorcalc_blocks_compile(page):
    for _, source in blocks(page, "tensorcalc"):
        try:
            tc.compile(source)
        except tc.TensorCalcError:
            # A block is either one program or a list of unrelated ones, whose names may clash.
            for line in source.splitlines():
                if line.partition("#")[0].strip():
                    tc.compile(line)


@every_page
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
