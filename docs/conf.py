"""How Sphinx makes a site of the manual.

The pages are plain Markdown that a git host can show. Whatever only Sphinx understands is added here.
"""

import re
from typing import ClassVar

from docutils import nodes
from latex2mathml.converter import convert
from pygments.lexer import RegexLexer
from pygments.token import Comment, Keyword, Name, Number, Operator, Text
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

project = "tensorcalc"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"

html_theme = "furo"
html_title = "tensorcalc"
html_math_renderer = "mathml"
html_static_path = ["site"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False
exclude_patterns = ["site"]


class NotationLexer(RegexLexer):
    tokens: ClassVar = {
        "root": [
            (r"#.*", Comment),
            (r"@\w+|\b(?:for|in|if|break|def|return|given)\b", Keyword),
            (r"\w+(?=(?:\[[\w,]*\])?\()", Name.Function),
            (r"\d[\d.]*(?:e-?\d+)?", Number),
            (r"[-+*/^%<>=:|&~!]+", Operator),
            (r"\w+|\s+|.", Text),
        ]
    }


def menu(caption: str, pages: list[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```", ""])


def add_menus(app: Sphinx, page: str, source: list[str]) -> None:
    """Each section of the front page becomes a menu of the pages in its table."""
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", section, re.MULTILINE)
        source[0] += menu(section.partition("\n")[0], [f"{title} <{name}>" for title, name in rows])
    source[0] += menu("Docstrings", ["api"])


def write_mathml(writer: HTML5Translator, node: nodes.Element) -> None:
    """Browsers typeset MathML by themselves, so the site needs no script from elsewhere."""
    is_block = isinstance(node, nodes.math_block)
    writer.body.append(convert(node.astext(), display="block" if is_block else "inline"))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_lexer("tensorcalc", NotationLexer)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("source-read", add_menus)
