"""A small file system that a test can fill. It is mounted in a private namespace, and goes with its last process."""

import contextlib
import errno
import subprocess
from pathlib import Path

from tests.support.programs import program, unavailable


class SmallDisk:
    """`path` is the disk as commands started through `inside` see it; `outside(path)` is the test's way to it."""

    def __init__(self, path, pid):
        self.path = path
        self._pid = pid

    def inside(self, *command):
        """The command line that runs a command on the disk, with the disk as its working folder."""
        enter = [program("nsenter"), f"--target={self._pid}", "--user", "--mount", "--preserve-credentials"]
        return [*enter, "env", f"--chdir={self.path}", *map(str, command)]

    def outside(self, path):
        """A path on the disk, absolute or relative, that this process can open."""
        return Path(f"/proc/{self._pid}/root{self.path / path}")

    def fill(self, spare=0):
        """Use up all the space but `spare` bytes."""
        with self.outside("ballast").open("ab", buffering=0) as ballast:
            try:
                for _ in range(4096):
                    ballast.write(bytes(65536))
                raise AssertionError("this is not the small disk")
            except OSError as error:
                assert error.errno == errno.ENOSPC
            ballast.truncate(ballast.tell() - spare)

    def free(self):
        """Give the space back."""
        self.outside("ballast").unlink()


@contextlib.contextmanager
def small_disk(folder):
    """Mount 8 MiB over an empty folder."""
    script = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec cat'
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if holder.stdout.readline() != "mounted\n":
            unavailable("this user cannot mount a file system in a private namespace")
        yield SmallDisk(folder, holder.pid)
