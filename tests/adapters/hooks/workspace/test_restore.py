"""`stateguard restore`, and the log's link to each copy."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from stateguard_adapters.workspace import losses as records
from tests.support.agent_steps import do
from tests.support.programs import ROOT, stateguard
from tests.support.repositories import command, losses, restore, state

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
        (lambda copy: shutil.rmtree(copy.parent) or shutil.rmtree(copy.parent.with_name("copies")), "no copy"),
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


def test_records_of_version_1_are_read_damaged_ones_skipped_and_newer_ones_refused(claude, monkeypatch):
    shutil.copytree(ROOT / "tests/fixtures/formats/losses-1", state(claude) / "displaced", dirs_exist_ok=True)
    monkeypatch.setattr(records, "SECONDS", float("inf"))
    (record,) = (state(claude) / "displaced/losses").iterdir()
    record.with_name("1798000000000000001-00000000-lost.json").write_text('{"version": 1, "files": [7]}')
    (version,) = losses(claude)
    assert version["path"] == "/project/app.py" and Path(version["copy"]).read_text() == "by a person\n"
    record.write_text('{"version": 2}')
    status, printed = command(claude, "restore", "--list")
    assert status == 2 and record.name in printed


def test_a_loss_is_kept_for_a_limited_time_and_can_be_deleted_sooner(claude, lost, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(records, "SECONDS", -1)
        assert not losses(claude)
    assert losses(claude) and command(claude, "forget", "--copies")[0] == 0
    assert not losses(claude, "--all") and not list(state(claude).glob("displaced/[cl]*/*"))


def test_the_log_and_its_page_link_a_loss_to_its_copy(claude, lost):
    (version,) = losses(claude)
    line = command(claude, "log", "--event", "loss")[1]
    assert str(lost) in line and version["id"] in line and version["copy"] in line
    command(claude, "log", "--html", "../page.html")
    page = (claude.folder / "../page.html").read_text()
    assert f'href="{Path(version["copy"]).as_uri()}"' in page and f"stateguard restore {version['id']}" in page
