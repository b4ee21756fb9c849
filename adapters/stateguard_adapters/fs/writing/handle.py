"""The handle of a file: what is read through it was verified, and what is written replaces only that."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from stateguard import Misuse, Snapshot, Unverifiable
from stateguard.adapter import digest, off_loop, visible
from stateguard_adapters.fs.observing.reading import (
    FILE,
    FOLDER,
    MOST_KEPT_BYTES,
    SYMLINK,
    YES,
    Facets,
    Reading,
    file_reading,
    read_entry,
)
from stateguard_adapters.fs.observing.snapshots import observe, snapshot_of
from stateguard_adapters.fs.paths import Place, StrPath, absolute, file_uri, resolve
from stateguard_adapters.fs.writing.retired import Retired
from stateguard_adapters.fs.writing.swap import Interfered, Irreplaceable, Swap

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from stateguard.adapter import Verify
    from stateguard_adapters.fs.running.sealed import SealedCopy

T = TypeVar("T")

BUSY_SECONDS = 2.0
_MOST_RECHECKED = 16


class FileHandle:
    """What `held[file]` gives. A change that it finds late is refused like any other.

    It follows its own writes, so several can be made in a row. Each method that waits on the disk has an
    async twin, whose name starts with `a`.
    """

    def __init__(self, path: str, root: str | None, snapshot: Snapshot, verify: Verify) -> None:
        self.path = path
        self._root = root
        self._expected = snapshot
        self._verify = verify
        self._retired: list[tuple[Snapshot, Retired]] = []
        self._mutex = threading.RLock()
        self._ended = False

    def __repr__(self) -> str:
        return f"<FileHandle {self.path!r}>"

    def __enter__(self) -> FileHandle:
        return self

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            self._ended = True
            self._report_displaced(self._retired, "Another program wrote to it just as it was replaced.")

    @property
    def exists(self) -> bool:
        """Whether the file was there when it was verified, or has been written since."""
        return self._expected.exists

    def read_bytes(self) -> bytes:
        """The bytes that were verified, or those last written through this handle."""
        with self._turn():
            if not self._expected.kept:
                self._require_file()
                self._look_again(sys.maxsize)
                self._require_file()
            return self._expected.texts["content"]

    def write_bytes(self, data: bytes, *, mode: int = 0o666, in_place: bool = False) -> None:
        """Replace the verified version, or create the file and its folders if it was absent.

        `mode`, less the umask, is for a new file. `in_place` writes into the file itself, as hard links and
        other people's files need; a crash can then leave it half written.
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise Misuse(f"write_bytes takes bytes, not {type(data).__name__}")
        data = bytes(data)
        content_digest = digest(data)

        def write(swap: Swap) -> None:
            with self._place() as place:
                if not self.exists:
                    written_mode = swap.create(place, data, content_digest, mode)
                else:
                    self._require_file()
                    if in_place:
                        swap.overwrite(place, self._entry(), data)
                    else:
                        swap.replace(place, self._entry(), data, content_digest)
                    written_mode = 0o111 if self._expected.facets["executable"] == YES else 0
                self._now_holds(place, file_reading(written_mode, content_digest, data))

        with self._turn():
            try:
                self._change(write)
            except Irreplaceable as cause:
                self._refuse(f"cannot be replaced safely: {cause}; pass in_place=True", "irreplaceable")
                in_place = True
                self._change(write)

    def unlink(self) -> None:
        """Delete the verified version. If the path is a symlink, the link goes and its target stays."""

        def remove(swap: Swap) -> None:
            with self._named() as (place, entry):
                swap.remove(place, entry)
                self._now_holds(place, ({}, {}))

        with self._turn():
            self._change(remove)

    def rename(self, destination: FileHandle | StrPath) -> None:
        """Move the verified version to a path that is free, or over the verified version of another handle.

        With a root, a relative path starts there and must stay beneath it.
        """
        other = destination if isinstance(destination, FileHandle) else self._free_name(destination)

        def move(swap: Swap) -> None:
            with self._named() as (source, entry), other._named(may_be_absent=True) as (target, replaced):
                if source.path == target.path:
                    return
                if replaced:
                    swap.move_over(source, entry, target, replaced)
                else:
                    swap.move(source, entry, target)
                if entry["type"] == SYMLINK:  # it may lead elsewhere now, and what lies there was never verified
                    seen = self._expected
                    other._expected = Snapshot(other._expected.uri, seen.facets, seen.exists, seen.texts, seen.kept)
                else:
                    other._now_holds(target, (entry, dict(self._expected.texts)))
                self._now_holds(source, ({}, {}))

        first, second = sorted([self, other], key=id)
        with first._turn(), second._turn():
            try:
                self._change(move, other)
            except Irreplaceable as cause:
                raise OSError(errno.EBUSY, str(cause), other.path) from cause

    def sealed(self) -> SealedCopy:
        """A copy of the verified bytes that nobody can change, for a program that wants a path. Use `with`."""
        from stateguard_adapters.fs.running.sealed import SealedCopy

        with self._turn():
            self._require_file()
            executable = self._expected.facets["executable"] == YES
            if self._expected.kept:
                return SealedCopy(self.path, executable, self._expected.texts["content"])
            return self._attempt(lambda _: self._seal_from_disk())

    def run(self, *arguments: str, interpreter: Sequence[str] = (), **options: Any) -> CompletedProcess[Any]:
        """Execute exactly the verified bytes. `options` are those of `subprocess.run`."""
        with self.sealed() as copy:
            return copy.run(arguments, interpreter, options)

    async def aread_bytes(self) -> bytes:
        """`read_bytes`, off the event loop."""
        return await off_loop(self.read_bytes)

    async def awrite_bytes(self, data: bytes, *, mode: int = 0o666, in_place: bool = False) -> None:
        """`write_bytes`, off the event loop."""
        await off_loop(lambda: self.write_bytes(data, mode=mode, in_place=in_place))

    async def aunlink(self) -> None:
        """`unlink`, off the event loop."""
        await off_loop(self.unlink)

    async def arename(self, destination: FileHandle | StrPath) -> None:
        """`rename`, off the event loop."""
        await off_loop(lambda: self.rename(destination))

    async def arun(self, *arguments: str, interpreter: Sequence[str] = (), **options: Any) -> CompletedProcess[Any]:
        """`run`, off the event loop. Cancelling it does not stop the program: give it a `timeout`."""
        return await off_loop(lambda: self.run(*arguments, interpreter=interpreter, **options))

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """One thread at a time, and only inside the `with` block."""
        with self._mutex:
            if self._ended:
                raise Misuse(f"the handle of {visible(self.path)} was used after its `with` block ended")
            yield

    def _require_file(self) -> None:
        kind = self._expected.facets.get("type")
        if kind != FILE:
            code = errno.ENOENT if kind is None else errno.EISDIR if kind == FOLDER else errno.EINVAL
            raise OSError(code, "Not a regular file" if code == errno.EINVAL else os.strerror(code), self.path)

    def _entry(self) -> Facets:
        """The expected facets as `read_entry` gives them."""
        return {name: value for name, value in self._expected.facets.items() if name != "target"}

    def _now_holds(self, place: Place, reading: Reading) -> None:
        self._expected = snapshot_of(self._expected.uri, place.path, reading, self._root)

    def _free_name(self, path: StrPath) -> FileHandle:
        named = absolute(path, self._root)
        with resolve(named, self._root, follow=False) as place:
            absent = snapshot_of(file_uri(named), place.path, ({}, {}), self._root)
        return FileHandle(named, self._root, absent, self._verify)

    def _resolve(self, *, follow: bool) -> Place:
        try:
            return resolve(self.path, self._root, follow=follow)
        except (OSError, Unverifiable) as error:
            raise Interfered from error

    @contextlib.contextmanager
    def _place(self) -> Iterator[Place]:
        """Where the path leads, which must be where it led when it was verified."""
        with self._resolve(follow=True) as place:
            if digest(os.fsencode(place.path)) != self._expected.facets["target"] or (place.missing and self.exists):
                raise Interfered
            yield place

    @contextlib.contextmanager
    def _named(self, *, may_be_absent: bool = False) -> Iterator[tuple[Place, Facets]]:
        """The entry that the path itself names, which may be a symlink, and what it should hold."""
        with self._resolve(follow=False) as named:
            status = None if named.missing else named.folder.status(named.name)
            if status and stat.S_ISLNK(status.st_mode):
                link, _ = read_entry(named.folder, named.name, 0)
                with self._place() as place:
                    found = {} if place.missing else read_entry(place.folder, place.name, 0)[0]
                if link.get("type") != SYMLINK or found != self._entry() or not _passes(place, named):
                    raise Interfered
                yield named, link
                return
        if self.exists or not may_be_absent:
            self._require_file()
        with self._place() as place:
            yield place, self._entry()

    def _seal_from_disk(self) -> SealedCopy:
        from stateguard_adapters.fs.running.sealed import SealedCopy

        self._require_file()
        with self._place() as place:
            status = place.folder.status(place.name)
            if status is None or not stat.S_ISREG(status.st_mode):
                raise Interfered
            try:
                fd = place.folder.open(place.name)
            except OSError as error:
                raise Interfered from error
        with open(fd, "rb", buffering=0):
            copy = SealedCopy(self.path, self._expected.facets["executable"] == YES, fd)
        if copy.digest() != self._expected.facets["content"]:
            copy.close()
            raise Interfered
        return copy

    def _look_again(self, keep: int = MOST_KEPT_BYTES) -> None:
        """Refuse unless the file is as expected. Where that is only logged, what is there now is expected."""
        try:
            found = observe(self._expected.uri, self.path, self._root, keep)
        except Unverifiable as refusal:
            self._verify(self._expected, refusal)
            raise  # even an observing guard has nothing to go on with
        self._verify(self._expected, found)
        self._expected = found

    def _refuse(self, problem: str, code: str) -> None:
        message = visible(f"{self.path} {problem}")
        self._verify(self._expected, Unverifiable(message, uri=self._expected.uri, code=code))

    def _attempt(self, step: Callable[[bool], T], *others: FileHandle) -> T:
        """Repeat a step while others interfere without changing anything. It is told whether to heed writers."""
        problem = "is open in another program; try again when that has closed it"
        for heed_writers in (True, False):
            deadline, pause = time.monotonic() + BUSY_SECONDS, 0.0002
            for tries in itertools.count():
                try:
                    return step(heed_writers)
                except (Interfered, OSError) as error:
                    for handle in (self, *others):  # where a change caused the error, it is the better answer
                        handle._look_again()
                    if isinstance(error, OSError):
                        if error.filename is None or os.path.isabs(error.filename):
                            raise
                        # It names an entry of some open folder, or a side file.
                        destination = others[0].path if others else None
                        raise OSError(error.errno, error.strerror, self.path, None, destination) from error
                if tries and time.monotonic() > deadline:
                    break
                time.sleep(pause)
                pause = min(pause * 2, 0.1)
            self._refuse(problem, "busy")
        raise Unverifiable(visible(f"{self.path} {problem}"), uri=self._expected.uri, code="busy")

    def _change(self, step: Callable[[Swap], None], *others: FileHandle) -> None:
        """Attempt a change, and report any version that it took off a path and that was not the expected one."""

        def once(heed_writers: bool) -> None:
            before = {handle._expected.facets["target"]: handle._expected for handle in (self, *others)}
            fallback, outcome = self._expected, "Nothing else was changed."
            retired: list[Retired] = []
            try:
                step(Swap(retired, heed_writers=heed_writers, store_known=self._verify.keep_content))
                outcome = "The change was made."
            finally:
                versions = [(before.get(digest(os.fsencode(old.record.path)), fallback), old) for old in retired]
                self._retired = [*self._retired[-_MOST_RECHECKED:], *versions]
                self._report_displaced(versions, f"Another program wrote to it at the same moment. {outcome}")

        self._attempt(once, *others)

    def _report_displaced(self, versions: list[tuple[Snapshot, Retired]], story: str) -> None:
        for expected, retired in versions:
            if reading := retired.foreign():
                found = snapshot_of(expected.uri, retired.record.path, reading, None)
                remark = f"{story} That program's version is kept at {visible(retired.record.kept)}"
                self._verify(expected, found, code="displaced", remark=remark)


def _passes(place: Place, link: Place) -> bool:
    """Whether the way to a place led through this very link. Without descriptors there is no route to ask."""
    return not place.route or any(path == link.path for path, _ in place.route)
