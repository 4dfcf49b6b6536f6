"""Renders a statement's Markdown and formulas on the server. HTML in it stays text."""

import functools
import re
from typing import Any

import nh3
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin

_MATH_TAGS = {
    *("math", "menclose", "mfrac", "mi", "mn", "mo", "mover", "mpadded", "mphantom", "mroot"),
    *("mrow", "mspace", "msqrt", "mstyle", "msub", "msubsup", "msup", "mtable", "mtd", "mtext"),
    *("mtr", "munder", "munderover"),
}
_MATH_ATTRIBUTES = {
    *("accent", "columnalign", "display", "displaystyle", "fence", "form", "linethickness"),
    *(
        "lspace",
        "mathvariant",
        "maxsize",
        "minsize",
        "movablelimits",
        "rspace",
        "stretchy",
        "width",
    ),
}
_PRODUCT = r"(?<=[A-Za-z0-9)\]])\*+(?=[A-Za-z0-9(\[])"
_NOT_EMPHASIS = re.compile(rf"{_PRODUCT}|__[a-z]\w*")


def _formula(latex: str, options: dict[str, Any]) -> str:
    """The converter copies \\text and \\href as they are, so its output is cleaned."""
    try:
        mathml = convert(latex, display="block" if options["display_mode"] else "inline")
    except Exception:  # it has no common base class for its errors
        return f"<code>{escape(latex)}</code>"
    return nh3.clean(mathml, tags=_MATH_TAGS, attributes={"*": _MATH_ATTRIBUTES})


def _shallow_code(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Plain-text statements indent code by two spaces, where Markdown needs four."""
    stop = start
    while stop < end and state.sCount[stop] >= 2 and not state.isEmpty(stop):
        stop += 1
    if state.level or stop == start:
        return False
    token = state.push("code_block", "code", 0)
    token.content, state.line = state.getLines(start, stop, 0, True), stop
    return True


def _not_emphasis(state: StateInline, silent: bool) -> bool:
    """The stars in m*n*k and the underscores in __global__ stay as they are."""
    if not (text := _NOT_EMPHASIS.match(state.src, state.pos)):
        return False
    if not silent:
        state.pending += text[0]
    state.pos = text.end()
    return True


# Without the `newline` rule, line breaks and indentation reach the page, whose style keeps them.
_MARKDOWN = MarkdownIt("js-default").disable(["newline", "image"])
_MARKDOWN.use(
    dollarmath_plugin,
    allow_labels=False,
    allow_space=False,
    allow_digits=False,
    double_inline=True,
    renderer=_formula,
)
_MARKDOWN.block.ruler.before("lheading", "shallow_code", _shallow_code)
_MARKDOWN.inline.ruler.before("emphasis", "not_emphasis", _not_emphasis)


@functools.cache
def render(text: str) -> Markup:
    tokens = _MARKDOWN.parse(text)
    for token in tokens:
        if style := token.attrs.pop("style", None):  # the content policy forbids inline styles
            token.attrSet("class", str(style).removeprefix("text-align:"))
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


@functools.cache
def summary(text: str) -> Markup:
    """The first paragraph."""
    tokens = _MARKDOWN.parse(text)
    first = next((n + 1 for n, token in enumerate(tokens) if token.type == "paragraph_open"), 0)
    inline = tokens[first : first + 1] if first else []
    return Markup(_MARKDOWN.renderer.render(inline, _MARKDOWN.options, {}))
