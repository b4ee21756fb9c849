"""`stateguard restore`, and the log's link to each copy."""

import contextlib
import json
import os
import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from stateguard_adapters.workspace.history import retention
from tests.support.agent_steps import TEN, do, passes
from tests.support.programs import ROOT, stateguard
from tests.support.repositories import command, losses, repository, restore, state
from tests.support.workspace_cases import everything

BUMP = """perl -e 'system("git show HEAD:app.py | sed s/^VERSION.*/VERSION=2/ > ../new; cp ../new app.py")'"""


@pytest.fixture
def lost(claude, edited):
    file = edited(claude)
    do(claude, BUMP)
    return file


def test_the_list_says_what_was_lost_when_and_by_which_call(claude, lost):
    (version,) = losses(claude)
    assert (version["path"], version["kind"], version["tool"], version["command"]) == (str(lost), "lost", "Bash", BUMP)
    assert version["time"] == pytest.approx(lost.stat().st_mtime, abs=300) and version["call"]
    row = command(claude, "restore", "--list")[1].splitlines()[1]
    assert row.startswith(version["id"]) and "app.py" in row and "Bash: perl -e" in row
    assert not losses(claude, "other.txt")


def test_it_shows_the_difference_and_changes_nothing_unasked(claude, lost):
    done = stateguard("restore", "app.py", env=claude.environment, cwd=claude.folder, input="")
    assert done.returncode == 2 and "+BY_A_PERSON = True" in done.stdout and "--yes" in done.stderr
    assert "BY_A_PERSON" not in lost.read_text()


def test_it_keeps_what_it_replaces_and_a_second_run_changes_nothing(claude, lost):
    agents = lost.read_bytes()
    undo = restore(claude, "app.py").split()[-1]
    assert "already" in restore(claude, "app.py") and "BY_A_PERSON" in lost.read_text()
    restore(claude, undo)
    assert lost.read_bytes() == agents


def test_a_merge_keeps_both_changes(claude, lost):
    restore(claude, "app.py", "--merge")
    assert lost.read_text().startswith("BY_A_PERSON = True\n") and lost.read_text().endswith("VERSION=2\n")


def test_a_merge_that_conflicts_leaves_the_file_alone(claude, lost):
    lost.write_text(text := "SOMETHING_ELSE = 1\n" + lost.read_text())
    status, printed = command(claude, "restore", "app.py", "--merge", "--yes")
    assert status == 1 and "left alone" in printed and lost.read_text() == text


def test_the_latest_loss_is_the_default_and_an_older_one_is_chosen_by_its_id(claude, lost):
    lost.write_text("SECOND = 1\n")
    do(claude, BUMP)
    restore(claude, "app.py")
    assert lost.read_text() == "SECOND = 1\n"
    restore(claude, losses(claude)[0]["id"])
    assert "BY_A_PERSON" in lost.read_text()


def test_a_link_is_restored_as_a_link_and_a_file_is_found_by_the_name_of_its_link(claude, lost):
    (claude.folder / "alias").symlink_to("app.py")
    restore(claude, "alias")
    assert "BY_A_PERSON" in lost.read_text() and (claude.folder / "alias").is_symlink()
    do(claude, "git clean -f")
    restore(claude, "alias")
    assert os.readlink(claude.folder / "alias") == "app.py"


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda copy: copy.write_text("other bytes"), "damaged"),
        (lambda copy: shutil.rmtree(copy.parent), "no copy"),
    ],
    ids=["damaged copy", "deleted copy"],
)
def test_what_cannot_be_restored_is_named(claude, lost, harm, said):
    harm(Path(losses(claude)[0]["copy"]))
    status, printed = command(claude, "restore", "app.py", "--yes")
    assert status == 2 and said in printed and "VERSION=2" in lost.read_text()


def test_a_folder_that_has_taken_the_files_name_is_moved_aside(claude, lost):
    lost.unlink()
    (lost / "inner").mkdir(parents=True)
    assert "app.py.replaced-" in restore(claude, "app.py")
    assert "BY_A_PERSON" in lost.read_text() and list(claude.folder.glob("app.py.replaced-*/inner"))


@pytest.mark.parametrize("arguments", [["nothing.txt"], ["--merge"], ["--list", "--yes"], ["a", "--json"]], ids=str)
def test_bad_usage_is_named(claude, arguments):
    status, printed = command(claude, "restore", *arguments)
    assert status == 2 and printed.startswith("stateguard: ")


def test_it_finds_a_version_that_a_file_handle_displaced(claude):
    folder = state(claude) / "displaced"
    name, file = f"{time.time_ns()}-0a0b0c0d", claude.folder / "notes.md"
    (folder / name).write_text("a late save\n")
    (folder / f"{name}.json").write_text(json.dumps({"version": 1, "path": str(file), "known": []}))
    assert [version["kind"] for version in losses(claude)] == ["displaced"]
    restore(claude, "notes.md")
    assert file.read_text() == "a late save\n"


def test_records_of_version_1_are_read_damaged_ones_skipped_and_newer_ones_refused(claude):
    shutil.copytree(ROOT / "tests/fixtures/formats/losses-1", state(claude) / "displaced", dirs_exist_ok=True)
    (record,) = (state(claude) / "displaced/losses").iterdir()
    record.with_name("1798000000000000001-00000000-lost.json").write_text('{"version": 1, "files": [7]}')
    for _ in range(3):  # they are taken in once
        (version,) = losses(claude)
    assert version["path"] == "/project/app.py" and Path(version["copy"]).read_text() == "by a person\n"
    assert (version["command"], version["id"]) == ("python rewrite.py", "b69ef2ed88")
    (newer := record.with_name("1798000000000000002-00000000-lost.json")).write_text('{"version": 2}')
    status, printed = command(claude, "restore", "--list")
    assert status == 2 and newer.name in printed and newer.exists()


def test_a_loss_is_kept_longer_than_other_versions_and_can_be_deleted_sooner(claude, lost, monkeypatch):
    monkeypatch.setattr(retention, "_TRIM_SECONDS", 0)
    monkeypatch.setattr(retention, "SECONDS", -1)
    do(claude, "ls")
    assert Path(losses(claude)[0]["copy"]).read_text().startswith("BY_A_PERSON")
    assert command(claude, "forget", "--copies")[0] == 0
    assert not list(state(claude).glob("displaced/*")) and not losses(claude, "--all")


def test_a_loss_expires(claude, lost, monkeypatch):
    copy = Path(losses(claude)[0]["copy"])
    for name in ("_TRIM_SECONDS", "SECONDS", "LOSS_SECONDS"):
        monkeypatch.setattr(retention, name, -1)
    do(claude, "ls")
    assert not losses(claude) and not copy.exists()


def test_a_newer_version_of_the_persons_comes_before_an_older_loss_and_the_agents_own_does_not(claude, lost):
    passes(claude, claude.read("app.py"), claude.write("app.py", "MINE = 1\n"), claude.write("app.py", "MINE = 2\n"))
    restore(claude, "app.py")
    assert "BY_A_PERSON" in lost.read_text()
    lost.write_text("NEWER = 1\n")
    passes(claude, claude.read("app.py"), claude.write("app.py", "MINE = 3\n"), "git stash -q", "git stash pop -q")
    restore(claude, "app.py")
    assert lost.read_text() == "NEWER = 1\n"


def test_a_folder_that_is_restored_again_is_left_as_it_has_become(claude, lost):
    restore(claude, ".")
    lost.write_text("LATER = 1\n")
    assert command(claude, "restore", ".", "--yes")[0] == 2 and lost.read_text() == "LATER = 1\n"


def test_a_deleted_folder_comes_back_whole_with_a_summary(claude):
    repository(claude.folder, {f"docs/{number}.md": TEN for number in range(30)})
    (claude.folder / "docs/theirs.md").write_text(TEN + "theirs\n")
    passes(claude, claude.write("docs/own.md", "own\n"))
    before = everything(claude.folder)
    do(claude, 'rm -r "$(ls)"')
    printed = restore(claude, "docs")
    assert everything(claude.folder) == before and "Restored 32 files" in printed and printed.count("\n") < 25


def test_what_an_interrupted_command_destroyed_is_found_at_once(claude, edited):
    work = (file := edited(claude)).read_bytes()
    claude.run_Bash = lambda arguments: (file.unlink() or "Interrupted", None)
    claude._call("1", *claude.shell("perl -e 1"))
    restore(claude, "app.py")
    assert file.read_bytes() == work


def test_the_log_and_its_page_link_a_loss_to_its_copy(claude, lost):
    (version,) = losses(claude)
    line = command(claude, "log", "--event", "loss")[1]
    assert str(lost) in line and version["id"] in line and version["copy"] in line
    command(claude, "log", "--html", "../page.html")
    page = (claude.folder / "../page.html").read_text()
    assert f'href="{Path(version["copy"]).as_uri()}"' in page and f"stateguard restore {version['id']}" in page


def test_a_history_of_version_1_is_read_and_a_newer_one_is_refused_and_left_alone(claude):
    sample = ROOT / "tests/fixtures/formats/history-1"
    shutil.copytree(sample / "copies", state(claude) / "displaced/copies")
    with contextlib.closing(sqlite3.connect(file := state(claude) / "displaced/history.db")) as database:
        database.executescript((sample / "history.sql").read_text())
    (version,) = losses(claude)
    assert version["path"] == "/project/plan.md" and Path(version["copy"]).read_text() == "by a person\n"
    assert version["command"] == "perl -e 'unlink <*.md>'"
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    before = file.read_bytes()
    status, printed = command(claude, "restore", "--list")
    assert status == 2 and "upgrade stateguard" in printed and file.read_bytes() == before
