"""Run a program from a copy of its verified bytes, which nobody can swap or edit while it runs."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stateguard import Misuse
from stateguard_adapters.fs.observing.reading import copy_content, reread, write_all
from stateguard_adapters.fs.running import memory_file
from stateguard_adapters.fs.running.batch_files import startable
from stateguard_adapters.fs.running.launchers import HEAD_BYTES, launch, shebang

if TYPE_CHECKING:
    from subprocess import CompletedProcess


class SealedCopy:
    """Verified bytes under a `path` of their own. A child process needs `pass_fds` to open it.

    On Linux this is sealed memory. Elsewhere it is a read-only file in a private folder.
    """

    def __init__(self, original: str, executable: bool, source: bytes | int) -> None:
        self._original = original
        self._executable = executable
        self._cleanup = contextlib.ExitStack()
        in_memory = memory_file.available()
        try:
            self._fd, self.path = self._in_memory(source) if in_memory else self._on_disk(source)
        except BaseException:
            self.close()
            raise
        self.pass_fds: tuple[int, ...] = (self._fd,) if in_memory else ()

    def __enter__(self) -> SealedCopy:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give up the copy."""
        self._cleanup.close()

    def digest(self) -> str:
        """The digest of the copy itself."""
        return reread(self._fd)[0]["content"]

    def command(self, arguments: Sequence[str], interpreter: Sequence[str] = ()) -> tuple[str, list[str]]:
        """The program to execute and its whole argument list."""
        if isinstance(interpreter, str):
            raise Misuse(f"interpreter is a list of words, such as [{interpreter!r}]")
        os.lseek(self._fd, 0, os.SEEK_SET)
        head = os.read(self._fd, HEAD_BYTES)
        if not interpreter and not self._executable and os.name != "nt":  # which has no such bit
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self._original)
        if words := [*interpreter] or shebang(head):
            words = launch(words, self.path, self._original, head)
            return words[0], [*words, *arguments]
        return self.path, [self._original, *arguments]

    def run(
        self, arguments: Sequence[str], interpreter: Sequence[str], options: dict[str, Any]
    ) -> CompletedProcess[Any]:
        """See `FileHandle.run`."""
        import subprocess

        if options.get("shell") or "executable" in options:
            raise Misuse("with shell= or executable=, something other than the verified bytes would run")
        program, words = startable(*self.command(arguments, interpreter))
        options = {**options, "pass_fds": (*options.get("pass_fds", ()), *self.pass_fds)}
        return subprocess.run(words, executable=program, **options)

    def _in_memory(self, source: bytes | int) -> tuple[int, str]:
        created = memory_file.create()
        try:
            _fill(created, source)
            fd = memory_file.seal(created)
        finally:
            os.close(created)
        self._cleanup.callback(os.close, fd)
        return fd, f"/proc/self/fd/{fd}"

    def _on_disk(self, source: bytes | int) -> tuple[int, str]:
        import tempfile

        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stateguard-"))
        path = os.path.join(folder, os.path.basename(self._original))
        with open(path, "xb", buffering=0) as stream:
            _fill(stream.fileno(), source)
        os.chmod(path, 0o500)
        return self._cleanup.enter_context(open(path, "rb", buffering=0)).fileno(), path


def _fill(fd: int, source: bytes | int) -> None:
    if isinstance(source, bytes):
        write_all(fd, source)
    else:
        copy_content(source, fd)
