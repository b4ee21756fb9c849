import os
import tempfile

import pytest

from stateguard import Guard
from stateguard_adapters.fs import File
from tests.support.programs import unavailable


@pytest.fixture(params=["linux", "portable"])
def platform(request, monkeypatch):
    monkeypatch.setenv("STATEGUARD_PORTABLE", "1" if request.param == "portable" else "0")
    return request.param


@pytest.fixture(params=["same disk", "other disk"])
def state_disk(request, monkeypatch, tmp_path):
    """A version cannot be renamed into a state folder on another file system."""
    if request.param == "same disk":
        yield
        return
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        unavailable("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.setenv("STATEGUARD_HOME", folder)
        yield


@pytest.fixture
def events():
    return []


@pytest.fixture
def guard(events):
    return Guard(audit=events.append)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "notes.md").write_bytes(b"old\n")
    return tmp_path / "notes.md"


@pytest.fixture
def handle(guard, path):
    file = File(path)
    with guard.use(guard.check(file)) as held:
        yield held[file]
