"""The files of the reference filesystem server, which may or may not be files that this process can see.

The server has the last word on what a file holds. So a refusal never shows text that the server would not
serve, and a folder here that merely has the same name as one over there misleads nobody.
"""

from __future__ import annotations

import calendar
import os
import posixpath
import re
import unicodedata
from dataclasses import replace
from typing import NamedTuple

from stateguard import Snapshot, Unverifiable
from stateguard.adapter import digest, quoted, visible
from stateguard_adapters.fs import File
from stateguard_adapters.fs.privacy import is_secret_like
from stateguard_adapters.mcp.state import reply
from stateguard_adapters.mcp.wire.messages import Json
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import may_repeat
from stateguard_adapters.records.writing.replay import Replays

#: A larger file is not fetched just to be checked. If it is out of sight, its size and time stand for it.
MOST_FETCHED_BYTES = 4 << 20
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_MODIFIED = r"modified: \w+ (\w{3}) (\d+) (\d+) (\d+):(\d+):(\d+) GMT([+-])(\d\d)(\d\d)"
_ON_A_DRIVE = re.compile(r"[A-Za-z]:[\\/]")


class _Folder(NamedTuple):
    path: str
    #: This process sees the same folder under that path.
    local: bool


class Folders:
    """The folders that one connection's server allows. A client's roots can replace them at any time."""

    def __init__(self) -> None:
        self.known: list[_Folder] = []

    def refresh(self, catalog: Catalog, replays: Replays) -> None:
        response = _ask(replays, ParsedCall(catalog, "list_allowed_directories", {}))
        if (error := reply.failure(response)) is not None:
            raise Unverifiable(f"the server does not say which folders it serves: {visible(error)}")
        known = dict(self.known)
        paths = filter(None, reply.text_of(response).split("\n")[1:])
        self.known = [
            _Folder(path, known[path] if path in known else _is_local(path, catalog, replays)) for path in paths
        ]


def _is_local(path: str, catalog: Catalog, replays: Replays) -> bool:
    """Whether the folder of that name here has the permissions and the time that the server reports."""
    try:
        before = os.stat(path)
        info = reply.text_of(_ask(replays, ParsedCall(catalog, "get_file_info", {"path": path})))
        after = os.stat(path)
    except (OSError, ValueError):
        return False
    if not (found := re.search(_MODIFIED, info)) or f"permissions: {after.st_mode & 0o777:03o}" not in info:
        return False
    day, year, hour, minute, second = map(int, found.groups()[1:6])
    zone = int(found[7] + "1") * (int(found[8]) * 3600 + int(found[9]) * 60)
    modified = calendar.timegm((year, max(_MONTHS.find(found[1]), 0) // 3 + 1, day, hour, minute, second)) - zone
    return int(before.st_mtime) <= modified <= after.st_mtime + 0.001


class FileCall:
    """Resolves the paths of one call as the server will."""

    def __init__(self, folders: Folders, catalog: Catalog, replays: Replays, tool: str, arguments: Json) -> None:
        self._folders = folders
        self._asked = False
        self.catalog = catalog
        self.replays = replays
        rule = catalog.rule(tool)
        self._writes = "depends" in rule
        #: The reply will be the file's text, which spares asking the server for it.
        self.reads_whole = not self._writes and any(
            shows.get("reply") == "equals" and not any(arguments.get(shows.get(key)) for key in ("head", "tail"))
            for shows in rule.get("shows", ())
        )
        self.files: list[ServedFile] = []
        self.response: Json | None = None

    def locate(self, path: str) -> ServedFile | None:
        """The file that a path names; None if the server will refuse the path, or the reply is all there is to it."""
        found = self._resolve(path) if not self._writes and os.path.isabs(path) else None
        if found is None:
            if not self._asked and (
                may_repeat(ParsedCall(self.catalog, "list_allowed_directories")) or not self._folders.known
            ):
                self._folders.refresh(self.catalog, self.replays)
            self._asked = True
            found = self._resolve(path)
        if found:
            self.files.append(found)
        return None if found and self.reads_whole and not found.local else found

    def _resolve(self, path: str) -> ServedFile | None:
        folders = self._folders.known
        if path.split("/")[0] == "~" and folders and not any(folder.local for folder in folders):
            return ServedFile(self, posixpath.normpath(path), None)  # only the server knows its home
        path = os.path.expanduser(path) if path.split("/")[0] == "~" else path
        for start in folders:
            absolute = _joined(start.path, path)
            if inside := [folder for folder in folders if _is_inside(absolute, folder.path)]:
                if not max(inside, key=lambda folder: len(folder.path)).local:
                    return ServedFile(self, absolute, None)
                absolute = _as_spelled_on_disk(absolute)
                return ServedFile(self, absolute, File(absolute)) if self.allows(os.path.realpath(absolute)) else None
        return None

    def unrecorded(self, response: Json) -> list[tuple[ServedFile, Snapshot]]:
        """What a read of a whole file showed, where looking at this machine's files would not tell."""
        error = reply.failure(response)
        if not self.reads_whole or not (error is None or _is_missing(error)):
            return []
        return [(file, file.as_served(response)) for file in self.files if error or not file.local]

    def allows(self, real_path: str) -> bool:
        return any(_is_inside(real_path, folder.path) for folder in self._folders.known)


def _joined(folder: str, path: str) -> str:
    """As the server does it: `..` is taken away before any link is followed."""
    if _ON_A_DRIVE.match(folder):
        import ntpath

        return ntpath.normpath(ntpath.join(folder, path))
    return "/" + posixpath.normpath(posixpath.join(folder, path)).lstrip("/")


def _is_inside(path: str, folder: str) -> bool:
    separator = "\\" if _ON_A_DRIVE.match(folder) else "/"
    return path == folder or path.startswith(folder.rstrip(separator) + separator)


def _as_spelled_on_disk(path: str) -> str:
    """The server finds a name whichever way its accents are composed."""
    folder, name = os.path.split(path)
    if path.isascii() or not name or os.path.lexists(path):
        return path
    folder, wanted = _as_spelled_on_disk(folder), unicodedata.normalize("NFC", name)
    try:
        alike = [entry for entry in os.listdir(folder) if unicodedata.normalize("NFC", entry) == wanted]
    except OSError:
        alike = []
    return os.path.join(folder, alike[0] if len(alike) == 1 else name)


class ServedFile:
    """A file as the server serves it. One in sight has the name, the lock and the facets of a plain `File`."""

    def __init__(self, call: FileCall, path: str, local: File | None) -> None:
        self._call = call
        self._path = path
        self.local = local
        self.remote = local is None
        self.uri = local.uri if local else f"{call.catalog.base_uri}/{quoted(path.lstrip('/'))}"

    def identity(self) -> str:
        return self.local.identity() if self.local else self.uri

    def is_private(self) -> bool:
        return self.local.is_private() if self.local else is_secret_like(self._path.replace("/", os.sep))

    def snapshot(self) -> Snapshot:
        call = self._call
        if not self.local:
            return self._from_afar()
        here = self._here()
        if call.response is not None:
            return self.as_served(call.response, here) if call.reads_whole else here
        is_text = "content" in here.texts and len(here.texts["content"]) <= MOST_FETCHED_BYTES
        if call.reads_whole or (here.exists and not is_text):
            return here
        return self.as_served(_ask(call.replays, self._read()), here)

    def as_served(self, response: Json, here: Snapshot | None = None) -> Snapshot:
        """The state according to a response to a read of the whole file."""
        here = here or (self._here() if self.local else Snapshot(self.uri, {}, False))
        place = {name: found for name, found in here.facets.items() if name == "target"}
        if (error := reply.failure(response)) is not None:
            if _is_missing(error):
                return replace(here, facets=place, exists=False, texts={name: here.texts[name] for name in place})
            if error.startswith("EISDIR"):
                return self._no_file()
            raise Unverifiable(f"the server cannot read {visible(self._path)}: {visible(error)}", uri=self.uri)
        content = reply.text_of(response).encode(errors="replace")
        if not self.local and len(content) > MOST_FETCHED_BYTES:
            return self._by_size(self._info())
        ours = here.texts.get("content")
        if ours is None and "content" in here.facets:
            return here  # too large to hold against the reply
        # The server shows bytes that are not UTF-8 as U+FFFD, so the file itself says more.
        if ours is not None and (ours == content or ours.decode(errors="replace").encode() == content):
            return here
        facets = {**here.facets, "content": digest(content)}
        return Snapshot(self.uri, facets, True, {**here.texts, "content": content})

    def _here(self) -> Snapshot:
        assert self.local
        here = self.local.snapshot()
        if not self._call.allows(os.fsdecode(here.texts["target"])):
            raise Unverifiable(f"{visible(self._path)} now leads out of the server's folders", uri=self.uri)
        return here

    def _read(self) -> ParsedCall:
        tool = "read_text_file" if may_repeat(ParsedCall(self._call.catalog, "read_text_file")) else "read_file"
        return ParsedCall(self._call.catalog, tool, {"path": self._path})

    def _info(self) -> Json:
        return _ask(self._call.replays, ParsedCall(self._call.catalog, "get_file_info", {"path": self._path}))

    def _from_afar(self) -> Snapshot:
        info = self._info()
        if reply.failure(info) is not None:
            return self.as_served(info)
        text = reply.text_of(info)
        if "isFile: true" not in text:  # reading a FIFO would hang the server
            return self._no_file()
        if (size := re.match(r"size: (\d+)", text)) and int(size[1]) > MOST_FETCHED_BYTES:
            return self._by_size(info)
        return self.as_served(_ask(self._call.replays, self._read()))

    def _no_file(self) -> Snapshot:
        return Snapshot.of(self.uri, {"type": b"not a file"})

    def _by_size(self, info: Json) -> Snapshot:
        lines = reply.text_of(info).split("\n")
        stated = "\n".join(line for line in lines if line.startswith(("size:", "modified:")))
        return Snapshot.of(self.uri, {"size and time": stated.encode(errors="replace")})


def _ask(replays: Replays, read: ParsedCall) -> Json:
    response: Json = replays.now(read).original
    return response


def _is_missing(error: str) -> bool:
    return error.startswith(("ENOENT", "ENOTDIR", "Parent directory does not exist"))
