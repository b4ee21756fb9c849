"""What a back end holds, as text in which two runs of one flow can be compared."""

import contextlib
import difflib
import hashlib
import json
import re
import sqlite3
import zipfile

#: What differs between any two runs, each with its stand-in.
_NOISE = {
    "<id>": r"(?i)\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{24,}\b",
    "<time>": r"\d{4}-?\d\d-?\d\d[T ]\d\d[:-]?\d\d([:-]?\d\d)?(\.\d+)?(Z|[+-]\d\d:\d\d)?|\b1\d{9}(\d{3})?(\.\d+)?\b",
    "<address>": r"127\.0\.0\.1:\d+",
    "<folder>": r"/[\w/]*/bench-\w+",
}


def as_text(value, sort_keys=False):
    """Any data, with one value on each line."""
    return json.dumps(value, indent=1, ensure_ascii=False, default=repr, sort_keys=sort_keys)


def files_in(folder, ignored=()):
    """By name, the text of each file. Archives such as workbooks are unpacked, and SQLite databases dumped."""
    names = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}
    return {name: _text_of(path) for name, path in names.items() if not any(re.search(each, name) for each in ignored)}


def _text_of(path):
    content = path.read_bytes()
    if content.startswith(b"SQLite format 3"):
        with contextlib.closing(sqlite3.connect(path)) as database:
            return "\n".join(database.iterdump())
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            parts = [f"{name}\n{_decoded(archive.read(name))}" for name in sorted(archive.namelist())]
        return "\n".join(parts).replace("><", ">\n<")
    return _decoded(content)


def _decoded(content):
    return hashlib.sha256(content).hexdigest()[:16] if b"\0" in content else content.decode(errors="replace")


def normalised(parts):
    """The lines of all the parts, without the ids, times and places that each run makes anew."""
    texts = [f"== {name}\n{text}" for name, text in parts.items()]
    for stand_in, pattern in _NOISE.items():
        texts = [re.sub(pattern, stand_in, text) for text in texts]
    return "\n".join(sorted(texts)).splitlines()


def difference(unguarded, guarded):
    """A diff of two results of `normalised`, which is empty if they are equal."""
    return "\n".join(difflib.unified_diff(unguarded, guarded, "with no guard", "in this run", n=1, lineterm=""))
