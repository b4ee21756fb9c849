"""Data in a text: JSON, Python literals and YAML."""

from __future__ import annotations

import json
import re
from typing import Any

from stateguard import limits

_MOST_FALSE_STARTS = 20
_MOST_LITERAL_CHARACTERS = 1 << 19
_decode = json.JSONDecoder().raw_decode

# Where data may start inside prose: an object, or a list of them, where a word would.
_OPENING = re.compile(r"""(?<!\S)(?=\{\s*["']|\[\s*[{(\[])""")
_LITERAL = re.compile(r"[\[{(\s]+(?:b?'|-?\d+(?:\.\d+)?,|[\w.]+\()")
# A mapping in a mapping, or one of several keys in a list. Flatter texts are read as an outline.
_NESTED = re.compile(r"(?m)^( *)[\w./-]+:\n\1 +[\w./-]+:[ \n]|^( *)- [\w./-]+:(?: .*)?\n\2  [\w./-]+:[ \n]")


def as_data(text: str) -> Any:
    """The object or array that a text spells, in JSON or as Python prints it; or None."""
    if not text.startswith(("{", "[")):
        return None
    try:
        value = json.loads(text)
    except RecursionError:
        return None
    except ValueError:
        value = _as_literal(text)
    return value if _has_few_brackets(text) or is_shallow(value) else None


def split_data(text: str) -> list[Any]:
    """The data in a text, and the prose around it."""
    if (whole := as_data(text.strip())) is not None:
        return [whole]
    parts: list[Any] = []
    done = false_starts = 0
    for opening in _OPENING.finditer(text):
        if (start := opening.end()) < done:
            continue
        try:
            value, end = _decode(text, start)
        except (ValueError, RecursionError):
            line = text[start : start + _MOST_LITERAL_CHARACTERS].partition("\n")[0].rstrip()
            value, end = _as_literal(line), start + len(line)
        if value is not None and is_shallow(value):
            parts += [text[done:start], value]
            done = end
        elif (false_starts := false_starts + 1) > _MOST_FALSE_STARTS:
            break
    if not parts:
        return [text]
    return [part for part in (*parts, text[done:]) if not isinstance(part, str) or part.strip()]


def as_yaml(text: str) -> Any:
    """What a text of nested YAML holds, with every leaf a string; or None. Several documents make a list."""
    if not _NESTED.search(text):
        return None
    import yaml

    loader, depth = getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > limits.DECODED_DEPTH or isinstance(
                event, yaml.AliasEvent
            ):  # aliases can multiply a text without end
                return None
        documents = list(filter(None, yaml.load_all(text, loader)))
    except (yaml.YAMLError, ValueError):
        return None
    # YAML drops comments and repeated keys, so prose can parse and lose words. A title above it all may go.
    body = re.sub(r"\A(?:#.*\n)+", "", text)
    if _letters(json.dumps(documents, ensure_ascii=False)) < _letters(body) or not documents:
        return None
    return documents[0] if len(documents) == 1 else documents


def is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(limits.DECODED_DEPTH):
        level = [item for item in level if isinstance(item, (dict, list))]
        if not level:
            return True
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return False


def _has_few_brackets(text: str) -> bool:
    return text.count("{") + text.count("[") + text.count("(") < limits.DECODED_DEPTH


def _letters(text: str) -> int:
    return len(re.sub(r"\\[\\\"ntr]|[\W_]", "", text))


def _as_literal(text: str) -> Any:
    if len(text) > _MOST_LITERAL_CHARACTERS or not _LITERAL.match(text):
        return None
    import ast
    import warnings

    def value_of(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            return [value_of(inner) for inner in node.elts]
        if isinstance(node, ast.Dict) and all(node.keys):
            pairs = zip(node.keys, node.values, strict=True)
            return {str(value_of(key)): value_of(inner) for key, inner in pairs if key}
        if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:  # Decimal('1.50'), UUID('...')
            return value_of(node.args[0])
        if isinstance(node, ast.Constant) and isinstance(node.value, bytes):
            return node.value.decode(errors="backslashreplace")
        is_plain = isinstance(node, ast.Constant) and isinstance(node.value, str | int | float | None)
        return ast.literal_eval(node) if is_plain else ast.unparse(node)

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval").body
        return value_of(tree) if isinstance(tree, ast.List | ast.Tuple | ast.Dict) else None
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return None
