"""Whether a change is only one of layout, or is spelled out in a command. No I/O."""

from __future__ import annotations

import re
from functools import lru_cache

from stateguard_adapters.workspace.files.kinds import is_source

# Formatters change quotes, and add and remove these.
_PUNCTUATION = b"'\",;"
_BRACKETS = b"()"
_LARGEST_PARSED = 2 << 20


def is_text(data: bytes) -> bool:
    """Whether content is text. As in git, an early NUL byte makes it binary."""
    return b"\0" not in data[:8000]


def same_code(path: str, old: bytes, new: bytes, *, brackets: bool = True) -> bool:
    """Whether two texts differ only as a formatter's input and output do. Comments count.

    Without `brackets`, round ones are ignored. For Python the syntax tree decides.
    """
    if not (is_text(old) and is_text(new)):
        return False
    if (tree := _tree(path, old)) is not None:
        return tree == _tree(path, new) and _comments(old) == _comments(new)
    dropped = _PUNCTUATION + (b"" if brackets else _BRACKETS) if is_source(path) else b""
    return _tokens(old, dropped) == _tokens(new, dropped)


def spelled_out(command: str, old: bytes, new: bytes) -> bool:
    """Whether a change adds lines, and each of them stands in a command."""
    known = {line.strip() for line in old.splitlines()}
    added = [line for line in map(bytes.strip, new.splitlines()) if line and line not in known]
    text = command.encode(errors="replace")
    whole = {line.strip() for line in text.splitlines()}
    rest = [line for line in added if line not in whole]
    return bool(added) and len(rest) < 2000 and all(line in text for line in rest)


def _tokens(text: bytes, dropped: bytes) -> list[bytes]:
    """Split a text into words and signs, without its spacing and the `dropped` characters."""
    for escape in (b"\\\n", b"\\'", b'\\"') if dropped else ():
        text = text.replace(escape, b" ")
    tokens = re.findall(rb"[\w\x80-\xff]+|\S", text.translate(bytes.maketrans(dropped, b" " * len(dropped))))
    return [token.lower() if token[:1].isdigit() else token for token in tokens] if dropped else tokens


def _comments(python: bytes) -> list[str]:
    import io
    import tokenize

    tokens = tokenize.tokenize(io.BytesIO(python).readline)
    try:
        return ["".join(token.string.split()) for token in tokens if token.type == tokenize.COMMENT]
    except (tokenize.TokenError, SyntaxError, ValueError):
        return [repr(python)]


@lru_cache(maxsize=4)
def _tree(path: str, text: bytes) -> str | None:
    """The syntax tree of a Python file, apart from the spacing in its docstrings. None if it is not one."""
    if not path.endswith((".py", ".pyi")) or len(text) > _LARGEST_PARSED:
        return None
    import ast
    import warnings

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        for node in ast.walk(tree):
            match node:
                case ast.Expr(value=ast.Constant(value=str(docstring)) as constant):
                    constant.value = " ".join(docstring.split())
                case ast.Constant():
                    node.kind = None
        return ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def straightened(text: str) -> str:
    """Replace curly quotes by straight ones, since the agents' editing tools take the one for the other."""
    return text.replace("\u2018", "'").replace("\u2019", "'").replace("\u201c", '"').replace("\u201d", '"')
