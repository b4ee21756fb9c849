"""Whether one text still holds what another did. No I/O."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache

from stateguard_adapters.workspace.inventory import is_source

# Formatters change quotes, and add and remove these.
_PUNCTUATION = b"'\",;"
_BRACKETS = b"()"
_LARGEST_PARSED = 2 << 20


def is_text(data: bytes) -> bool:
    """As git decides it."""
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


def survives(path: str, base: bytes, work: bytes, now: bytes) -> bool:
    """Whether what someone did to `base`, which gave `work`, is all there in `now`."""
    if now == work:
        return True
    if now == base or not (is_text(work) and is_text(now)):
        return False
    if now.startswith(work) and not base.startswith(work):  # appended to, and not with what they had cut off
        return True
    if same_code(path, work, now, brackets=False):
        return True
    before, theirs, present = (_lines(text, is_source(path)) for text in (base, work, now))
    if _tree(path, now) is None and _tree(path, work) is not None and len(present) <= len(theirs):
        return False  # as when the indentation is stripped, which the lines do not show
    had, made, has = Counter(before), Counter(theirs), Counter(present)
    added, removed = made - had, had - made
    if not added and not removed:  # they moved lines, or changed the spacing
        return now.endswith(work)
    if any(has[line] < made[line] for line in added) or any(has[line] > made[line] for line in removed):
        return False
    rest = iter(present)
    return all(line in rest for line in theirs if line in added)


def mostly_same(old: bytes, new: bytes) -> bool:
    """Whether `new` has at least half the lines of `old`, as after a person's next save."""
    before, after = Counter(_lines(old, False)), Counter(_lines(new, False))
    return is_text(new) and bool(after) and 2 * (before & after).total() >= before.total() - 1 > 0


def spelled_out(command: str, old: bytes, new: bytes) -> bool:
    """Whether a change adds lines, and each of them stands in a command."""
    known = {line.strip() for line in old.splitlines()}
    added = [line for line in map(bytes.strip, new.splitlines()) if line and line not in known]
    text = command.encode(errors="replace")
    whole = {line.strip() for line in text.splitlines()}
    rest = [line for line in added if line not in whole]
    return bool(added) and len(rest) < 2000 and all(line in text for line in rest)


def _lines(text: bytes, is_code: bool) -> list[bytes]:
    """Those that are not blank, without what a formatter may change."""
    words = (_tokens(line, _PUNCTUATION) if is_code else line.split() for line in text.split(b"\n"))
    return [b" ".join(line) for line in words if line]


def _tokens(text: bytes, dropped: bytes) -> list[bytes]:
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
