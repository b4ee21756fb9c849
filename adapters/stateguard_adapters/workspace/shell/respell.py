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
    """The same script for the grammar. Its here-documents are added to `documents`, under their names."""
    if "<<" not in script and "\\ " not in script and "\n\\" not in script:
        return script
    pieces: list[str] = []
    waiting: list[Document] = []
    open_marks = [""]  # quotes and parentheses; "((" stands for one of the parentheses of arithmetic
    place = 0
    while place < len(script):
        mark, within = script[place], open_marks[-1]
        end, piece = place + 1, None
        starts_word = within != '"' and (not place or script[place - 1] in _WORD_ENDS)
        if mark == "\\":
            end += 1
            escaped = script[place + 1 : end]
            if (escaped == " " and within != '"') or (escaped.isalpha() and starts_word):
                piece = f"'{escaped}'"
        elif mark == '"':
            open_marks.pop() if within == '"' else open_marks.append('"')
        elif mark == "`":
            end = _closing(script, mark, end)
        elif script.startswith("$(", place) or (mark == "(" and within != '"'):
            end += mark == "$"
            open_marks.append("((" if within == "((" or script.startswith("(", end) else "(")
        elif within == '"':
            pass
        elif mark == ")" and within:
            open_marks.pop()
        elif mark == "'":
            end = _find(script, mark, end) + 1
        elif script.startswith("$'", place):
            end = _closing(script, "'", end + 1)
        elif mark == "#" and starts_word:
            end = _find(script, "\n", end)
        elif script.startswith("<<<", place):
            end, piece = place + 3, f"<{HERE} "
        elif script.startswith("<<", place) and within != "((":
            document, end = _announced(script, place + 2)
            name = f"{HERE}{len(documents)}"
            documents[name], piece = document, "<" + name
            waiting.append(document)
        elif mark == "\n":
            piece = mark
            while waiting:
                end = waiting.pop(0).fill(script, end)
        pieces.append(piece or script[place:end])
        place = end
    return "".join(pieces)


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
