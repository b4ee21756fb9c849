import signal
import sys

import pytest

from tests.support import skips


def pytest_unconfigure(config):
    """This comes after pytest's own summary. A worker of a parallel run leaves it to the process that started it."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        for line in skips.summary(report.longrepr[2] for report in reporter.stats.get("skipped", ())):
            reporter.write_line(line, yellow=True)


@pytest.fixture(autouse=True, scope="session")
def signals_as_in_a_terminal():
    """A run in the background or under nohup ignores these, and so would its children. A handler is not inherited."""
    for number in (getattr(signal, name) for name in ("SIGINT", "SIGQUIT", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def no_symlink(_, link, *__, **___):
    """Wine reports success and makes no link, and Windows asks for a privilege."""
    if not str(link).endswith("current"):  # pytest's own link to its latest folder
        pytest.skip("it needs symbolic links")


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Each test, and every process that it starts, gets a state folder and a home folder of its own."""
    user = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("HOME", str(user))
    if sys.platform == "win32":
        monkeypatch.setenv("USERPROFILE", str(user))
        monkeypatch.setenv("APPDATA", str(user / "AppData" / "Roaming"))
        monkeypatch.setattr("os.symlink", no_symlink)
    for name in ("XDG_CONFIG_HOME", "CODEX_HOME", "COPILOT_HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_SESSION_ID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("STATEGUARD_LATE_TOOLS_SECONDS", "0")  # or each first use of a server would take two seconds
    monkeypatch.setenv("STATEGUARD_WATCHER", "0")  # or each test that runs a hook would leave one behind
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("STATEGUARD_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share. One that stops the server starts it again."""
    if sys.platform == "win32":
        pytest.skip("it needs a PostgreSQL server, which the tests start with POSIX tools")
    from tests.support.postgres import running_postgres

    with running_postgres() as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def store_url(request, tmp_path_factory):
    """An empty store of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return "memory:" if request.param == "memory" else f"sqlite:///{tmp_path_factory.mktemp('store')}/state.db"
