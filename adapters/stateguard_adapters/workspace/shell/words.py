"""Expand words as bash does: quotes, variables, braces, the tilde and globs.

In between, a word is a pattern: a text in which a backslash makes the next character literal, and a NUL
separates the fields that an unquoted variable splits into.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from itertools import islice, pairwise

from tree_sitter import Node

from stateguard_adapters.workspace.shell.respell import Document
from stateguard_adapters.workspace.shell.state import Shell, TooComplex, Word, text_of
from stateguard_adapters.workspace.shell.syntax import text

_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion", "process_substitution")
_LITERAL = str.maketrans({character: "\\" + character for character in "\\*?[]{},.~$"})
_UNQUOTED = str.maketrans({character: "\\" + character for character in "\\{},~$"} | dict.fromkeys(" \t\n", "\0"))
_C_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_MOST_WORDS = 20_000
_LONGEST_VALUE = 1 << 22
_LONGEST_PATH = 4096


def expand(shell: Shell, nodes: Iterable[Node]) -> list[Word]:
    """The arguments that these words become."""
    words: list[Word] = []
    for group in _adjoining(nodes):
        if len(group) == 1 and text(group[0]) in ('"$@"', '"${@}"'):
            words += shell.arguments
        elif (pattern := _joined(shell, group, split=True)) is None:
            words.append(None)
        else:
            quoted = any(quote in text(node) for node in group for quote in "'\"")
            for field in (field for choice in _braces(pattern) for field in choice.split("\0")):
                if field or (quoted and not pattern):
                    words += _matches(shell, _tilde(shell, field))
    return words


def value(shell: Shell, node: Node) -> Word:
    """A word that is neither split nor matched against files, as in an assignment."""
    pattern = _pattern(shell, node, split=False)
    if pattern is not None and len(pattern) > _LONGEST_VALUE:
        raise TooComplex
    pattern = pattern and _tilde(shell, pattern)
    return pattern and _plain(pattern)


def heredoc(shell: Shell, document: Document) -> Word:
    """The text of a here-document."""
    if not document.expands or not any(mark in document.text for mark in "$`\\"):
        return document.text
    pieces: list[Word] = []
    # Every other part is an escape, an expansion, or the start of one that is too intricate to find the end of.
    parts = re.split(r"(?a)(\\[$`\\\n]|\$\{[^{}]*\}|\$\([^()]*\)|\$[A-Za-z_]\w*|\$[-\d{(\[@*#?$!]|`)", document.text)
    for index, part in enumerate(parts):
        if not index % 2:
            pieces.append(part)
        elif part.startswith("\\"):
            pieces.append(part[1:].strip("\n"))
        elif part in ("`", "$("):
            pieces.append(text_of(shell.unknown()))
        elif part.startswith("$("):
            output = text_of(shell.fork().script(part[2:-1]))
            pieces.append(output and output.rstrip("\n"))
        else:
            pieces.append(_parameter(shell, part))
    return text_of(pieces)


def c_escapes(source: str) -> Word:
    """Undo the common backslash escapes. A text with any other is not known."""
    pieces = re.split(r"(?s)\\(x(?!00)[0-9a-fA-F]{2}|.?)", source) if "\\" in source else [source]
    if not all(len(escape) == 3 or escape in _C_ESCAPES for escape in pieces[1::2]):
        return None
    pieces[1::2] = [_C_ESCAPES.get(e) or bytes.fromhex(e[1:]).decode(errors="surrogateescape") for e in pieces[1::2]]
    try:  # several escapes may spell one character
        return "".join(pieces).encode(errors="surrogateescape").decode(errors="surrogateescape")
    except UnicodeEncodeError:
        return None


def _adjoining(nodes: Iterable[Node]) -> list[list[Node]]:
    """Group the nodes of each word. The grammar breaks some words in two, as at an escaped line feed."""
    groups: list[list[Node]] = []
    for node in nodes:
        gap = node.start_byte - groups[-1][-1].end_byte if groups else 1
        skipped = _before(node, gap).replace(b"\\\n", b"") if gap > 1 else b" " * gap
        if skipped or gap < 0:
            groups.append([node])
        else:
            groups[-1].append(node)
    return groups


def _before(node: Node, count: int) -> bytes:
    parent = node.parent or node
    end = node.start_byte - parent.start_byte
    return (parent.text or b"")[end - count : end] if end >= count else b" "


def _joined(shell: Shell, nodes: Iterable[Node], split: bool) -> Word:
    """The pattern of a word that is made of several parts."""
    parts = [part for node in nodes for part in (node.children if node.type == "concatenation" else [node])]
    pattern = text_of([_pattern(shell, part, split) for part in parts])
    # Braces and joined lines come first, and can make a longer name: $v{x,y} is $vx $vy.
    for part, following in pairwise(parts):
        start = text(following).lstrip("\\\n")[:1]
        if part.type == "simple_expansion" and (start.isalnum() or start in ("_", "{", "}", ",")):
            return None
    after_empty_quotes = pattern and pattern.startswith("~") and not text(parts[0]).startswith("~")
    return f"\\{pattern}" if after_empty_quotes else pattern


def _pattern(shell: Shell, node: Node, split: bool) -> Word:
    """The pattern of one node. With `split`, an unquoted variable is split into fields."""
    kind = node.type
    if kind in ("concatenation", "command_name"):
        return _joined(shell, node.children, split)
    if kind in ("word", "number", "brace_expression", "variable_name"):
        return None if any(child.type in _EXPANSIONS for child in node.children) else text(node).replace("\\\n", "")
    if kind in _EXPANSIONS:
        found = _substituted(shell, node)
        return found and found.translate(_UNQUOTED if split else _LITERAL)
    if kind == "string":
        found = _interpolated(shell, node)
    elif kind == "raw_string":
        found = text(node)[1:-1]
    elif kind == "ansi_c_string":
        found = c_escapes(text(node)[2:-1])
    else:
        found = text(node) if kind in ("==", "=~") else None
    return found and found.translate(_LITERAL)


def _interpolated(shell: Shell, node: Node) -> Word:
    """The text of a string in double quotes."""

    def literal(data: bytes) -> str:
        source = data.decode(errors="replace")
        if "\\" not in source:
            return source
        return re.sub(r"(?s)\\(.)", lambda m: "" if m[1] == "\n" else m[1] if m[1] in '$`\\"' else m[0], source)

    source = node.text or b""
    position, pieces = source.find(b'"') + 1, []
    for child in node.children:
        if child.type in _EXPANSIONS:
            start = child.end_byte - len((child.text or b"").lstrip()) - node.start_byte  # it may include a space
            pieces += [literal(source[position:start]), _substituted(shell, child)]
            position = child.end_byte - node.start_byte
    return text_of([*pieces, literal(source[position:-1])])


def _substituted(shell: Shell, node: Node) -> Word:
    """The text that an expansion stands for. A command inside it is followed."""
    source = text(node).strip()
    if node.type == "process_substitution":
        shell.walker.statements(shell.fork(), node.children, [None])
        return None
    if node.type != "command_substitution":
        return _parameter(shell, source)
    output = text_of(shell.walker.statements(shell.fork(), node.children, []))
    escapes_twice = source.startswith("`") and "\\" in source
    return None if output is None or escapes_twice else output.rstrip("\n")


def _parameter(shell: Shell, source: str) -> Word:
    """The value of `$name`, or of `${name}` with one of the simple operators."""
    name = source.removeprefix("$").removeprefix("{").removesuffix("}")
    shell.plan.opaque |= "$(" in name or "`" in name  # a command inside it
    if name == "PWD":
        return shell.folder
    if len(name) == 1 and name in "123456789":
        given = shell.arguments[: int(name)]
        return given[-1] if len(given) == int(name) and None not in given else None
    if name.isidentifier() or not (parts := re.fullmatch(r"(\w+)(:[-?]|%%?|##?)([^$`'\"\\\[]*)", name)):
        return shell.variables.get(name)
    value = _parameter(shell, parts[1])
    return (value or None) if value is None or parts[2].startswith(":") else _trimmed(value, parts[2], parts[3])


def _trimmed(value: str, operator: str, pattern: str) -> Word:
    """Cut a pattern off one end of a value, as `${name%.txt}` and `${path##*/}` do."""
    from fnmatch import fnmatchcase

    if len(value) > _LONGEST_PATH:
        return None
    for length in range(len(value) + 1)[:: 1 if len(operator) == 1 else -1]:
        rest = len(value) - length
        gone, left = (value[:length], value[length:]) if "#" in operator else (value[rest:], value[:rest])
        if fnmatchcase(gone, pattern):
            return left
    return value


def _braces(pattern: str) -> list[str]:
    """The patterns that `{a,b}` and `{1..3}` turn a pattern into."""
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=_MOST_WORDS)
    except bracex.ExpansionLimitException:
        raise TooComplex from None


def _tilde(shell: Shell, pattern: str) -> Word:
    name, found, rest = pattern.partition("=~")
    if found and name.isascii() and name.isidentifier():  # as in `dd of=~/a`
        path = _tilde(shell, "~" + rest)
        return path and f"{name}={path}"
    if not pattern.startswith("~"):
        return pattern
    home = shell.variables.get("HOME") if pattern[:2] in ("~", "~/") else None
    return home and home.translate(_LITERAL) + pattern[1:]


def _plain(pattern: str) -> str:
    return re.sub(r"(?s)\\(.)", r"\1", pattern) if "\\" in pattern else pattern


def _matches(shell: Shell, pattern: Word) -> list[Word]:
    """The files that a glob matches, or else the pattern as a plain word."""
    if pattern is None or not ("*" in pattern or "?" in pattern or "[" in pattern):
        return [pattern and _plain(pattern)]
    if not set("*?[") & set(re.sub(r"(?s)\\.", "", pattern)):
        return [_plain(pattern)]
    if "[:" in pattern or (shell.folder is None and not os.path.isabs(pattern)):
        return [None]
    import glob

    wanted = re.sub(r"(?s)\\(.)|\[\^", lambda mark: glob.escape(mark[1]) if mark[1] else "[!", pattern)
    found = sorted(islice(glob.iglob(wanted, root_dir=shell.folder), _MOST_WORDS))
    return [*(found or [_plain(pattern)])]
