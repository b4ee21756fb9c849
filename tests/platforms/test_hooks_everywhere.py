"""The hooks, `undo` and `restore`, in steps that need git but no shell. `make test-windows` runs these too.

The hook is given a command's text, and Python or git then does what that command would.
"""

import itertools
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.programs import stateguard
from tests.support.repositories import LOST, git, repository

APP = "def one():\n    return 1\n\n\ndef two():\n    return 2\n"
THEIRS = "written_by_a_person = True\n"
REFUSED = "stateguard refused"
_ids = itertools.count()


@pytest.fixture(autouse=True)
def app(tmp_path, monkeypatch):
    """A committed file in an inner folder, checked out with CRLF as git does by default on Windows."""
    (project := tmp_path / "my project").mkdir()
    monkeypatch.chdir(project)
    repository(project, {"src/app.py": APP, ".gitignore": "*.db*\n"})
    git(project, "config", "core.autocrlf", "true")
    (file := project / "src/app.py").unlink()
    git(project, "checkout", "--", ".")
    assert file.read_bytes() == APP.replace("\n", "\r\n").encode()
    return file


def hook(event, **fields):
    payload = {"session_id": "s", "cwd": os.getcwd(), "hook_event_name": event, **fields}
    done = stateguard("hook", "claude-code", input=json.dumps(payload))
    assert (done.returncode, done.stderr) == (0, "")
    said = json.loads(done.stdout or "{}").get("hookSpecificOutput", {})
    return said.get("permissionDecisionReason") or said.get("additionalContext", "")


def call(tool, arguments, act):
    """One call in a turn of its own. Returns its refusal, or the note that comes with its result."""
    fields = {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"call {next(_ids)}"}
    said = hook("PreToolUse", **fields) or hook("PostToolUse", **fields, tool_response=act())
    hook("PostToolBatch")
    return said


def read(file):
    assert not call("Read", {"file_path": str(file)}, lambda: {"type": "text", "file": {"content": file.read_text()}})


def write(file, text):
    text = text.replace("\n", "\r\n")
    return call("Write", {"file_path": str(file), "content": text}, lambda: file.write_bytes(text.encode()) and {})


def shell(command, act=None):
    act = act or (lambda: git(".", *shlex.split(command)[1:]))
    return call("Bash", {"command": command}, lambda: {"stdout": str(act() or "")})


def add_their_line(file):
    with file.open("a", newline="\r\n") as stream:
        stream.write(THEIRS)
    return file.read_bytes()


def succeeds(*arguments):
    done = stateguard(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("agent", ["claude-code", "codex", "copilot", "cursor", "gemini", "opencode", "pi"])
def test_the_hook_is_installed_found_and_removed(agent):
    path = Path(succeeds("hook", "install", agent).splitlines()[0].partition(" in ")[2].removesuffix("."))
    assert path.is_relative_to(Path.home()) and agent in path.read_text()
    assert [row["agent"] for row in json.loads(succeeds("status", "--json"))["hooks"]] == [agent]
    succeeds("hook", "uninstall", agent)
    assert not path.exists()


def test_a_stale_write_is_refused_until_the_file_is_read_again(app):
    read(app)
    add_their_line(app)
    assert "+" + THEIRS.strip() in write(app, "mine\n")
    assert REFUSED in shell("echo mine > src/app.py 2>/dev/null")
    read(app)
    assert not write(app, "mine\n") and app.read_text() == "mine\n"


def test_a_command_is_followed_through_a_path_as_its_shell_spells_it(app):
    read(app)
    add_their_line(app)
    spelled = app.as_posix() if os.name == "posix" else f"/{app.drive[0].lower()}{app.as_posix()[2:]}"
    assert REFUSED in shell(f"rm '{spelled}'")


def test_working_alone_is_silent(app):
    read(app)
    assert not write(app, APP + "mine = 1\n")
    assert not shell("git stash -q") and not shell("git stash pop -q")
    assert not shell("git checkout -- .") and not write(app, APP + "mine = 2\n")
    assert not shell("git commit -qam Mine") and not shell("ls > /dev/null", lambda: "")


def test_git_may_discard_unseen_work_only_once_it_has_been_shown_and_the_loss_is_then_restored(app):
    work = add_their_line(app)
    assert REFUSED in shell("git reset --hard") and app.read_bytes() == work
    assert not shell("git diff")
    assert LOST in shell("git reset --hard") and app.read_bytes() != work
    succeeds("restore", "src/app.py", "--yes")
    assert app.read_bytes() == work


def test_a_loss_that_was_not_foreseen_is_told_and_undone_with_a_later_edit_kept(app):
    work = add_their_line(app)
    assert LOST in shell(
        "python tidy.py", lambda: app.write_bytes(work.removesuffix(THEIRS.strip().encode() + b"\r\n"))
    )
    app.write_bytes(app.read_bytes().replace(b"return 1", b"return 10"))
    succeeds("undo", "--yes")
    assert app.read_bytes() == work.replace(b"return 1", b"return 10")


def test_a_deleted_folder_comes_back_and_the_undo_can_be_undone(app):
    (notes := app.with_name("notes.md")).write_text("an idea\n")
    committed = app.read_bytes()
    assert LOST in shell("python clean.py", lambda: shutil.rmtree("src"))
    undo = succeeds("undo", "--yes").split()[-1]
    assert (notes.read_text(), app.read_bytes()) == ("an idea\n", committed)
    succeeds("undo", undo, "--yes")
    assert not app.parent.exists()


def test_a_commit_and_a_dropped_stash_are_undone(app):
    add_their_line(app)
    git(".", "stash", "-q")
    start, stashes = git(".", "rev-parse", "HEAD"), git(".", "stash", "list")
    assert REFUSED in shell("git stash drop")
    assert LOST in shell("python -c 'run(git)'", lambda: git(".", "stash", "drop"))
    succeeds("undo", "--yes")
    assert (
        not write(app.with_name("new.py"), "new = 1\n") and not shell("git add -A") and not shell("git commit -qm New")
    )
    succeeds("undo", "--yes")
    assert (git(".", "rev-parse", "HEAD"), git(".", "stash", "list")) == (start, stashes)
    assert git(".", "status", "--porcelain") == "A  src/new.py\n"


def test_rows_that_are_only_in_the_log_of_an_open_database_are_restored():
    with closing(sqlite3.connect("dev.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (name); INSERT INTO t VALUES ('their row')")
        assert LOST in shell("python reset.py", lambda: database.execute("DROP TABLE t").close())
        succeeds("restore", "dev.db", "--yes")
        assert database.execute("SELECT * FROM t").fetchall() == [("their row",)]


def test_a_check_that_hangs_ends_as_a_refusal():
    code = """if True:
        import sys, time
        from stateguard.cli import main
        from stateguard_adapters.hooks import answer
        from stateguard_adapters.hooks.flow import before
        answer._SECONDS, before.narrow = 1, lambda *_: time.sleep(100)
        sys.exit(main(["hook", "claude-code"]))"""
    payload = {"session_id": "s", "cwd": os.getcwd(), "hook_event_name": "PreToolUse", "tool_name": "Bash"}
    text = json.dumps(payload | {"tool_input": {"command": "ls"}})
    done = subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, text=True, timeout=90)
    assert '"deny"' in done.stdout and "took more than 1 s" in done.stdout
