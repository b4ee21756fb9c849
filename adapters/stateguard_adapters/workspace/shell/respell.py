"""Respell what the grammar gets wrong: here-documents, here-strings, escaped spaces, and names such as `\\rm`.

It ends a here-document at any line that starts like the delimiter, and rejects many things after `<<END` on its line.
So the texts are taken out, and each leaves a plain redirection from a made-up name.
"""

from __future__ import annotations

#: Followed by the document's number, or by nothing if the next word is a here-string.
HERE = "stateguard-here-"
_WORD_ENDS = " \t\n;&|<>()"


class Document:
    """A here-document."""

    def __init__(self, word: str, strips_tabs: bool) -> None:
        self.delimiter = word.translate(dict.fromkeys(b"'\"\\"))
        self.expands = self.delimiter == word
        self.strips_tabs = strips_tabs
        self.text = ""

    def fill(self, script: str, start: int) -> int:
        """Take the text that starts here, and return where the script goes on."""
        lines = []
        while start < len(script):
            end = _find(script, "\n", start)
            line, start = script[start:end], end + 1
            line = line.lstrip("\t") if self.strips_tabs else line
            if line == self.delimiter:
                break
            lines.append(line + "\n")
        self.text = "".join(lines)
        return start


def respell(script: str, documents: dict[str, Document]) -> str:
    """Rewrite a script so that the grammar reads it right. Its here-documents go into `documents`, by name."""
    if "<<" not in script and "\\ " not in script and "\n\\" not in script:
        return script
    reader, pieces, place = _Reader(script, documents), [], 0
    while place < len(script):
        end, piece = reader.take(place)
        pieces.append(piece or script[place:end])
        place = end
    return "".join(pieces)


class _Reader:
    """Goes through a script a piece at a time, and keeps track of the quotes and parentheses that are open."""

    def __init__(self, script: str, documents: dict[str, Document]) -> None:
        self._script, self._documents = script, documents
        #: The here-documents whose text starts on the next line.
        self._waiting: list[Document] = []
        #: "((" stands for one of the parentheses of arithmetic, in which `<<` is a shift.
        self._open = [""]

    def take(self, place: int) -> tuple[int, str | None]:
        """Where the piece that starts at a place ends, and its new spelling if it has one."""
        script, mark, is_quoted = self._script, self._script[place], self._open[-1] == '"'
        if mark == "\\":
            escaped = script[place + 1 : place + 2]
            is_misread = not is_quoted and (escaped == " " or (escaped.isalpha() and self._starts_word(place)))
            return place + 2, f"'{escaped}'" if is_misread else None
        if mark == "`":
            return _closing(script, mark, place + 1), None
        if script.startswith("$(", place) or (mark == "(" and not is_quoted):
            end = script.index("(", place) + 1
            self._open.append("((" if self._open[-1] == "((" or script.startswith("(", end) else "(")
            return end, None
        if mark == ('"' if is_quoted else ")") and self._open[-1]:
            self._open.pop()
        elif mark == '"':
            self._open.append(mark)
        elif not is_quoted:
            return self._take_unquoted(place)
        return place + 1, None

    def _take_unquoted(self, place: int) -> tuple[int, str | None]:
        script, mark, end = self._script, self._script[place], place + 1
        if mark == "'":
            return _find(script, mark, end) + 1, None
        if script.startswith("$'", place):
            return _closing(script, "'", end + 1), None
        if mark == "#" and self._starts_word(place):
            return _find(script, "\n", end), None
        if script.startswith("<<<", place):
            return place + 3, f"<{HERE} "
        if script.startswith("<<", place) and self._open[-1] != "((":
            document, end = _announced(script, place + 2)
            self._documents[name := f"{HERE}{len(self._documents)}"] = document
            self._waiting.append(document)
            return end, "<" + name
        while mark == "\n" and self._waiting:
            end = self._waiting.pop(0).fill(script, end)
        return end, mark

    def _starts_word(self, place: int) -> bool:
        return not place or self._script[place - 1] in _WORD_ENDS


def _announced(script: str, start: int) -> tuple[Document, int]:
    """The document that follows a `<<`, still empty, and where its delimiter ends."""
    strips_tabs = script.startswith("-", start)
    start += strips_tabs
    while script.startswith((" ", "\t"), start):
        start += 1
    end = start
    while end < len(script) and (mark := script[end]) not in _WORD_ENDS:
        end = _find(script, mark, end + 1) + 1 if mark in "'\"" else end + 1 + (mark == "\\")
    return Document(script[start:end], strips_tabs), end


def _find(script: str, mark: str, start: int) -> int:
    found = script.find(mark, start)
    return len(script) if found < 0 else found


def _closing(script: str, mark: str, place: int) -> int:
    """Where a quotation ends in which a backslash escapes."""
    while place < len(script) and script[place] != mark:
        place += 2 if script[place] == "\\" else 1
    return place + 1
