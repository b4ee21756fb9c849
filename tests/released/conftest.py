"""The two promises: programs written for a release keep working, and what it stored still opens."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.support.programs import STATEGUARD, TOOLS, unavailable

RELEASES = {"0.1": "9a73192", "0.2": "8a85698"}


class Version:
    """Runs programs with one version of the package. Both have the same paths, as in an upgrade in place."""

    def __init__(self, packages=None):
        self._variables = {"PYTHONPATH": str(packages)} if packages else {}

    @property
    def env(self):
        return os.environ | self._variables

    def run(self, *command, status=0, input=""):
        done = subprocess.run(list(map(str, command)), env=self.env, input=input, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def command(self, *arguments, **options):
        return self.run(STATEGUARD, *arguments, **options)

    def python(self, code, *arguments):
        return self.run(sys.executable, "-c", textwrap.dedent(code), *arguments)


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    folder = TOOLS / "releases" / RELEASES[request.param]
    if not (folder / ".ready").exists():
        unavailable(f"release {request.param}, which needs a full clone, is not installed")
    return folder


@pytest.fixture(scope="session")
def old(release):
    version = Version(release / "packages")
    origins = version.python("import stateguard as a, stateguard_adapters as b; print(a.__file__, b.__file__)")
    assert origins.count(str(release / "packages")) == 2
    return version


@pytest.fixture
def new():
    return Version()


@pytest.fixture
def old_source(release):
    return release / "source"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path_factory):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/state.db"
