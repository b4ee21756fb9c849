"""Make text from files, servers and users safe to show."""

from __future__ import annotations

# Printable as far as Unicode goes, yet drawn as nothing: fillers, joiners and variation selectors.
_BLANK = frozenset([0x34F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0]).union(
    range(0x180B, 0x1810), range(0xFE00, 0xFE10), range(0xE0100, 0xE01F0)
)
_UNQUOTED = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/_.-~"
_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\t"}


def visible(text: str, *, lines: bool = False) -> str:
    """Spell out terminal escapes and invisible characters. With `lines`, line feeds stay line feeds."""
    if lines:
        return "\n".join(map(visible, text.split("\n")))
    if text.isascii() and text.isprintable():
        return text
    return "".join(c if c.isprintable() and ord(c) not in _BLANK else _spell(c) for c in text)


def _spell(character: str) -> str:
    code = ord(character)
    if character in _NAMED:
        return _NAMED[character]
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:  # the second range stands for bytes that are not UTF-8
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def label(uri: str) -> str:
    """A URI as a reader knows it: a file by its path."""
    from urllib.parse import unquote

    return visible(unquote(uri.removeprefix("file://"), errors="surrogateescape"))


def quoted(name: str) -> str:
    """Percent-encode a name for use inside a URI or a store key. Slashes are kept.

    This is `urllib.parse.quote`, which every hook would otherwise have to import.
    """
    if name.isascii() and not name.strip(_UNQUOTED):
        return name
    try:
        data = name.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        data = name.encode(errors="surrogatepass")
    return "".join(chr(byte) if chr(byte) in _UNQUOTED else f"%{byte:02X}" for byte in data)
