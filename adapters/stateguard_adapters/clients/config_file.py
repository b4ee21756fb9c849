"""Read someone else's config, and write it back only if nobody has changed it since."""

from __future__ import annotations

import codecs
import json
import os
import stat

from stateguard import Guard, Misuse, StateChanged, Unverifiable
from stateguard.adapter import decode_text
from stateguard_adapters.fs import File


class ConfigFile:
    """A config as it was when this object was made. A missing file has empty `text`.

    `text` is without the byte order mark, which is written back, as is the encoding.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self.exists = os.path.exists(self.path)
        if self.exists and not os.path.isfile(self.path):
            raise Misuse(f"{self.path}: not a regular file")
        # Configs hold secrets, so no copy is kept for diffs.
        self._guard = Guard(keep_content=False)
        self._file = File(self.path)
        self._ticket = self._guard.check(self._file)
        data = self._checked_bytes() if self.exists else b""
        self._mark, self._encoding = b"", json.detect_encoding(data)
        if data.startswith(codecs.BOM_UTF16_BE):  # Python's "utf-16" writes the machine's own byte order
            self._mark, self._encoding = codecs.BOM_UTF16_BE, "utf-16-be"
        self.text = decode_text(data, self.path)

    def _checked_bytes(self) -> bytes:
        try:
            return bytes(self._ticket[self._file])
        except Misuse:  # too large for a ticket to keep
            with self._guard.use(self._ticket) as held:
                return held[self._file].read_bytes()

    def require_writable(self) -> None:
        """Raise if the file is read-only. A write by rename would get past that, against its owner's wish."""
        if self.exists and not (os.access(self.path, os.W_OK) and os.stat(self.path).st_mode & stat.S_IWUSR):
            target = os.path.realpath(self.path)
            link = f" (it leads to {target})" if os.path.islink(self.path) else ""
            raise Misuse(f"{self.path} is read-only{link}; make it writable, or edit what generates it")

    def write(self, text: str) -> None:
        """Replace the file in one step, through a link if it is one, or raise `StateChanged` and leave it alone."""
        if text == self.text:
            return
        self.require_writable()
        data = self._mark + text.encode(self._encoding)
        try:
            with self._guard.use(self._ticket) as held:
                held[self._file].write_bytes(data)
        except StateChanged as refusal:
            if refusal.code == "displaced":  # its message says where the other program's version is kept
                raise
            message = f"{self.path} changed after it was read, so nothing was written; run the command again"
            raise StateChanged(refusal.changes, message) from None
        except Unverifiable as refusal:
            # Writing in place, which the handle offers a program, could leave half a config after a crash.
            cause = str(refusal).removesuffix("; pass in_place=True")
            raise Unverifiable(cause, uri=refusal.uri, code=refusal.code) from None
        except OSError as error:
            raise Misuse(f"{self.path} was not written: {error.strerror or error}") from error
        finally:
            self._guard.close()
