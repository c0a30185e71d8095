"""The top level of a C++ file: its functions with their parameters, and which of it is host code."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from variants.header.text import Line
from variants.header.tokens import without_comments

DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:.*\\\n)*.*")
SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\s*([\w:]*)|extern)\s*$")  # extern "C" has lost its string
ATTRIBUTE = re.compile(
    r"__(?:launch_bounds|cluster_dims|attribute|align)__\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
)
TEMPLATE = re.compile(r"\btemplate\s*<((?:[^<>]|<[^<>]*>)*)>")
FUNCTION = re.compile(r"[^=(]*?(\w+)\s*\((.*)\)[\w\s]*$", re.DOTALL)
FOR_DEVICE = r"__global__|__device__|__constant__|__shared__|constexpr"
FOR_HOST = re.compile(
    r"\b(?:std::(?:vector|string|chrono|map|\w*stream|mt19937|\w+_ptr)|thrust::|cublas|cuda[A-Z]\w*_t)"
)


class Parameter(NamedTuple):
    type: str
    name: str

    @property
    def may_be_written(self) -> bool:
        return "const" not in self.type.partition("*")[0].split()


class Declaration(NamedTuple):
    start: int
    end: int
    head: str  # all before its body
    namespace: str  # with :: at its end
    has_body: bool

    @property
    def _function(self) -> re.Match[str] | None:
        return FUNCTION.match(TEMPLATE.sub("", ATTRIBUTE.sub("", self.head)))

    @property
    def name(self) -> str:
        """The function's name with its namespace. It is empty for any other declaration."""
        return self.namespace + found[1] if (found := self._function) else ""

    @property
    def parameters(self) -> list[Parameter]:
        listed = self._function[2] if self._function else ""
        while (plain := re.sub(r"<[^<>]*>|\([^()]*\)", " ", listed)) != listed:
            listed = plain
        texts = [text.partition("=")[0].strip() for text in listed.split(",")]
        return [_parameter(text, n) for n, text in enumerate(texts, start=1) if text not in ("", "void")]


def functions(text: str) -> list[Declaration]:
    """Returns the functions that the text defines outside any class."""
    return [each for each in _declarations(text) if each.has_body and each.name]


def template_parameters(text: str) -> set[str]:
    lists = TEMPLATE.findall(text)
    return {name for listed in lists for name in re.findall(r"\w[\s&*]+(\w+)\s*(?:=[^,]*)?(?:,|$)", listed)}


def without_host_code(lines: Sequence[Line]) -> list[Line]:
    """Blanks what only the host runs, which NVRTC would refuse. Directives stay."""
    text = "\n".join(line.text for line in lines)
    code = without_comments(text, keep_strings=True)
    macros = re.findall(rf"#\s*define\s+(\w+).*(?:{FOR_DEVICE})", code)
    for_device, blanked = re.compile("|".join([FOR_DEVICE, *(rf"\b{name}\b" for name in macros)])), list(code)
    for each in _declarations(code):
        whole = DIRECTIVE.sub(_blank, code[each.start : each.end])
        if not for_device.search(whole) and (FOR_HOST.search(whole) or (each.name and each.has_body)):
            blanked[each.start : each.end] = (
                a if b.isspace() else " " for a, b in zip(code[each.start :], whole, strict=False)
            )
    return [
        line._replace(text=new.rstrip())
        for line, new in zip(lines, "".join(blanked).split("\n"), strict=True)
    ]


def _declarations(text: str) -> Iterator[Declaration]:
    code = re.sub(
        r"""\"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", _blank, without_comments(text, keep_strings=True)
    )
    code, scopes, start, body, depth = DIRECTIVE.sub(_blank, code), list[str](), 0, 0, 0
    for mark in re.finditer(r"[{};]", code):
        if not depth and mark[0] == "{" and (scope := SCOPE.match(code[start : mark.start()])):
            scopes.append(f"{scope[1]}::" if scope[1] else "")
        elif not depth and mark[0] == "}":
            del scopes[-1:]
        else:
            body = mark.start() if not depth and not body else body
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
            found = Declaration(start, mark.end(), code[start:body], "".join(scopes), code[body] == "{")
            if depth or (mark[0] == "}" and not found.name):
                continue  # a class or an initializer goes on to its semicolon
            yield found
        start, body = mark.end(), 0


def _parameter(text: str, number: int) -> Parameter:
    found = re.fullmatch(r"(.*[\s*&])(\w+)\s*(\[.*)?", text, re.DOTALL)
    if not found or found[2] in ("int", "float", "double", "long", "char", "const", "__restrict__"):
        return Parameter(text, f"argument_{number}")
    return Parameter(found[1].strip() + ("*" if found[3] else ""), found[2])


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0])
