"""Parse with tree-sitter-bash, and put its lists and pipelines back into the order that bash runs them in."""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Iterable
from functools import cache

from tree_sitter import Language, Node, Parser

REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", ";": ";", "&": "&"}
_FLAT = ("list", "pipeline", "negated_command", "redirected_statement")


class Step:
    """One command, simple or compound, with its redirections and the operator that follows it."""

    def __init__(self, node: Node | None) -> None:
        self.node = node
        self.redirects: list[Node] = []
        self.then = ";"


@cache
def _parser() -> Parser:
    # The package's own __init__ imports importlib.resources, which alone costs two interpreter starts.
    package = importlib.machinery.PathFinder.find_spec("tree_sitter_bash")
    folders = package and package.submodule_search_locations
    spec = folders and importlib.machinery.PathFinder.find_spec("tree_sitter_bash._binding", folders)
    if spec and isinstance(spec.loader, importlib.machinery.ExtensionFileLoader) and spec.name not in sys.modules:
        grammar = spec.loader.create_module(spec)
        spec.loader.exec_module(grammar)
    else:
        grammar = importlib.import_module("tree_sitter_bash")
    return Parser(Language(grammar.language()))


def text(node: Node) -> str:
    """A node as it was written."""
    return (node.text or b"").decode(errors="replace")


def parse(script: str) -> tuple[list[Node], bool]:
    """The statements on the lines before the first syntax error, and whether that is all of them."""
    source = script.encode(errors="replace")
    root = _parser().parse(source).root_node
    faults = [node.start_byte for node in root.children if node.has_error]
    if not faults and not root.has_error:
        return root.children, True
    unwrapped = source.replace(b"\\\n", b"  ")
    line = unwrapped.rfind(b"\n", 0, min(faults, default=0)) + 1 if root.type == "program" else 0
    return [node for node in root.children if node.end_byte < line], False


def steps(nodes: Iterable[Node]) -> list[Step]:
    """The commands in a row. The grammar hangs a redirection on a whole list."""
    found: list[Step] = []
    waiting = list(nodes)[::-1]
    while waiting:  # not recursive: a list of a thousand commands is a tree of that depth
        node = waiting.pop()
        if node.type in _OPERATORS and found:
            found[-1].then = _OPERATORS[node.type]
        elif node.type in _FLAT:
            if node.children and node.children[0].type in REDIRECTS:
                found.append(Step(None))
            waiting += reversed(node.children)
        elif node.type in REDIRECTS:
            if not found:
                found.append(Step(None))
            found[-1].redirects.append(node)
        elif node.is_named and node.type != "comment":
            found.append(Step(node))
    return found
