"""The examples in the README and the manual run, and show their true output."""

import doctest
import re
from pathlib import Path

import pytest

import tensorcalc as tc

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
def test_python_blocks_run(page):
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
