"""Break a value into named fields, which become the facets of a snapshot. No I/O.

A field is all the leaves at one path, such as `labels[].name`. So a list of any length has few fields, and
a diff of one shows just the values that came or went.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from stateguard.adapter import digest
from stateguard_adapters.mcp.state.names import key_name

#: The field of a reply that is plain text.
TEXT = "(text)"

_NAME = re.compile(r"(?:[A-Za-z_$@][A-Za-z0-9_-]{0,47}|\(text\))\Z")
_MOST_SEARCHED = 1 << 18
#: What a clock or a random id looks like.
STAMP = re.compile(
    r"""(?<![\w.-])(?:
        (?:\d{4}-\d\d-\d\d[T\ ])?\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?
      | [12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?
      | [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}
      | [0-9a-f]{16,64}
      | \d{1,9}(?:\.\d+)?\ ?ms
    )(?!\w)""",
    re.VERBOSE,
)
_HEX_AS_ZERO = bytes.maketrans(b"123456789abcdefABCDEF", b"0" * 21)
# With its digits and hex letters as zeros, every stamp holds one of these.
_STAMP_SHAPES = (b"00000000", b"0:00:00", b"0ms", b"0 ms")


class Hidden(str):
    """A leaf of which only digests were kept: its own, then those of its pieces."""

    __slots__ = ()


class Field:
    """The leaves at one path, each with its place in the lists and maps on the way."""

    def __init__(self, label: str = "") -> None:
        #: For a stamp inside a text, the words before it.
        self.label = label
        self.values: list[str] = []
        self._digests: list[str] = []
        self._digest = ""

    def add(self, place: str, leaf_digest: str, value: str | None) -> None:
        self._digests.append(place + leaf_digest)
        self._digest = ""
        if value is not None:
            self.values.append(value)

    @property
    def digest(self) -> str:
        self._digest = self._digest or digest(" ".join(self._digests).encode())
        return self._digest

    @property
    def text(self) -> bytes | None:
        """What a diff shows, unless the leaves are hidden."""
        return _encode("\n".join(self.values)) if self.values else None


def spelled(leaf: Any) -> str:
    """A leaf as text. Servers and models mix up 7, 7.0 and "7", so those are spelled alike."""
    if isinstance(leaf, str):
        return leaf
    return json.dumps(int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf)


def token(leaf: Any) -> str:
    """The digest by which a leaf is recognised, whether or not it is hidden."""
    return leaf.partition(" ")[0] if isinstance(leaf, Hidden) else digest(_encode(spelled(leaf)))


def key_token(key: str) -> str:
    """The token of a key of an object. Hiding a key replaces it by its token."""
    return key if len(key) == 71 and key.startswith("sha256:") else token(key)


def step(key: str) -> str:
    """A key as a step of a path. One that is data, such as an address, is replaced: paths go into the audit log."""
    return key if _NAME.match(key) or (key.count(" ") == 1 and key_name(key)) else key_token(key)


def fields_of(value: Any) -> dict[str, Field]:
    """The fields of a value. Each stamp inside a text is a field of its own, named `FIELD~LABEL`."""
    found: dict[str, Field] = {}

    def add(name: str, place: str, leaf_digest: str, text: str | None, label: str = "") -> None:
        if name not in found:
            found[name] = Field(label)
        found[name].add(place, leaf_digest, text)

    for path, place, leaf in _leaves(value, "", ""):
        name = path.removeprefix(".") if path.replace("[]", "") else TEXT + path
        text = None if isinstance(leaf, Hidden) else spelled(leaf)
        if not isinstance(leaf, str):
            add(name, place, token(leaf), text)
            continue
        pieces = _hidden_pieces(leaf) if text is None else _pieces(text)
        add(name, place, pieces[0][1] if pieces else token(leaf), text)
        for suffix, piece_digest, stamp, label in pieces[1:]:
            add(name + suffix, place, piece_digest, stamp, label)
    return found


def hide(value: Any) -> Any:
    """The same shape with digests for leaves, which has the same fields and the same tokens."""
    if isinstance(value, dict):
        return {step(key): hide(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [hide(inner) for inner in value]
    pieces = _pieces(value) if isinstance(value, str) else []
    return " ".join([token(value), *(f"{suffix}={piece_digest}" for suffix, piece_digest, _, _ in pieces)])


def hidden(stored: Any) -> Any:
    """Load what `hide` made."""
    if isinstance(stored, dict):
        return {key: hidden(inner) for key, inner in stored.items()}
    return [hidden(inner) for inner in stored] if isinstance(stored, list) else Hidden(stored)


def steps(path: str) -> tuple[str, ...]:
    """The keys along a path or the name of a field. Lists are passed through without a step."""
    return tuple(filter(None, path.partition("~")[0].replace("[]", "").split(".")))


def covers(patterns: Iterable[str], name: str, within: tuple[str, ...] = ()) -> bool:
    """Whether a pattern names this field or one above it, counted from the item or from the top of the reply."""
    return any(
        len(wanted) <= len(path) and all(map(fnmatchcase, path, wanted))
        for wanted in map(steps, patterns)
        for path in (steps(name), within + steps(name))
    )


def _leaves(value: Any, path: str, place: str) -> Iterator[tuple[str, str, Any]]:
    if isinstance(value, dict) and value:
        for name, key in sorted((step(key), key) for key in value):
            if not name.startswith("sha256:"):
                yield from _leaves(value[key], f"{path}.{name}", place)
            else:
                yield from _leaves(value[key], f"{path}.*", f"{place}{name},")
    elif isinstance(value, list) and value:
        for index, inner in enumerate(value):
            yield from _leaves(inner, path + "[]", f"{place}{index},")
    else:
        yield path + "[]" * isinstance(value, list), place, value


_Piece = tuple[str, str, str | None, str]  # the suffix of the field's name, the digest, the stamp, its label


def _pieces(text: str) -> list[_Piece]:
    """The text without its stamps, then each stamp. Nothing for a text that has none, or is one."""
    if len(text) > _MOST_SEARCHED or not _may_hold_a_stamp(text):
        return []
    if not (found := list(STAMP.finditer(text))) or found[0][0] == text:
        return []
    pieces: list[_Piece] = [("", digest(b"\xff".join(map(_encode, STAMP.split(text)))), None, "")]
    done = 0
    for stamp in found:
        before = text[max(done, stamp.start() - 60) : stamp.start()].rpartition("\n")[2]
        label = " ".join(re.findall(r"[A-Za-z]+", before)[-2:])
        pieces.append(("~" + token(label)[7:13], token(stamp[0]), stamp[0], label))
        done = stamp.end()
    return pieces


def _may_hold_a_stamp(text: str) -> bool:
    """A tenth of the cost of searching for one. Other scripts have digits of their own, so they are searched."""
    return not text.isascii() or any(map(text.encode().translate(_HEX_AS_ZERO).count, _STAMP_SHAPES))


def _hidden_pieces(leaf: str) -> list[_Piece]:
    return [(suffix, found, None, "") for suffix, _, found in (part.partition("=") for part in leaf.split()[1:])]


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
