"""`stateguard undo`. That each kind of call comes back exactly is in test_cases.py."""

import json
import sqlite3

import pytest

from stateguard import limits
from stateguard_adapters.workspace.guarding import discards
from tests.support.agent_steps import TEN, do, passes
from tests.support.programs import stateguard
from tests.support.repositories import LOST, command, git
from tests.support.workspace_cases import DATABASE, OWN, OWN_COMMIT, Case, by_person, everything, set_up, sql


@pytest.fixture
def app(claude):
    set_up(claude, Case("true", ""))
    return claude.folder / "app.py"


def undo(agent, *arguments):
    status, printed = command(agent, "undo", "--yes", *arguments)
    assert status == 0, printed
    return printed


def listed(agent):
    return json.loads(command(agent, "undo", "--list", "--json")[1])


def test_it_goes_back_a_call_at_a_time_and_skips_those_that_changed_nothing(claude, app):
    states = []
    for call in (
        claude.write("new.py", TEN),
        "mkdir -p a/b; cp new.py a/b; chmod +x app.py",
        OWN_COMMIT,
        "git switch -qc x",
    ):
        states.append(everything(claude.folder))
        passes(claude, call, "ls", "touch README.md; git status")
    assert [row["tool"] for row in listed(claude)] == ["Write", "Bash", "Bash", "Bash"]
    for state in reversed(states):
        undo(claude)
        assert everything(claude.folder) == state
    assert not (claude.folder / "a").exists() and command(claude, "undo", "--yes")[0] == 2


def test_it_can_be_undone_and_then_made_again(claude, app):
    start = everything(claude.folder)
    passes(claude, f"{OWN_COMMIT}; echo x > new; git stash -qu")
    done = everything(claude.folder)
    undo(claude, undo(claude).split()[-1])
    assert everything(claude.folder) == done != start
    undo(claude)
    assert everything(claude.folder) == start


def test_it_keeps_a_later_edit_by_merging(claude, app):
    start = app.read_text()
    passes(claude, OWN)
    app.write_text("import later\n" + app.read_text())
    undo(claude)
    assert app.read_text() == "import later\n" + start


@pytest.mark.parametrize(
    ("call", "later"),
    [
        (f"{OWN}; echo x > new", "sed -i s/200/300/ app.py"),
        (f"{OWN}; echo x > new", "echo theirs >> new"),
        (f"{OWN}; rm README.md", "echo theirs > README.md"),
        (OWN_COMMIT, "git commit -q --allow-empty -m Later"),
        (OWN_COMMIT, "git switch -qc later"),
        (f"{OWN}; git add app.py", "sed -i '1i import x' app.py; git add app.py"),
    ],
)
def test_a_conflict_stops_it_before_anything_is_touched(claude, app, call, later):
    passes(claude, call)
    by_person(claude, later)
    before = everything(claude.folder)
    status, printed = command(claude, "undo", "--yes")
    assert status == 1 and "nothing was changed" in printed and everything(claude.folder) == before


@pytest.mark.parametrize("meanwhile", ["echo more >> app.py", "echo x > theirs; git stash -qu -- theirs"])
def test_what_happens_while_it_asks_stops_it(claude, app, monkeypatch, meanwhile):
    passes(claude, f"{OWN}; git stash -q; echo x >> app.py")
    states = []

    def confirm(question):
        by_person(claude, meanwhile)
        states.append(everything(claude.folder))
        return True

    monkeypatch.setattr("stateguard.cli.undo.confirm", confirm)
    status, printed = command(claude, "undo")
    assert status == 1 and "has changed since" in printed and [everything(claude.folder)] == states


def test_a_call_with_too_many_changes_to_judge_is_told_and_can_be_undone(claude, app, monkeypatch):
    app.write_text(TEN)
    monkeypatch.setattr(discards, "PATIENCE_SECONDS", 0)
    assert "too many files" in do(claude, "perl -e 'unlink <*.py>'")
    undo(claude)
    assert app.read_text() == TEN


def test_it_does_not_replace_what_it_cannot_keep(claude, app, monkeypatch):
    passes(claude, "echo x > new")
    monkeypatch.setattr(limits, "COPIED_FILE_BYTES", 100)
    (claude.folder / "new").write_text(TEN * 10)
    status, printed = command(claude, "undo", "--yes")
    assert status == 1 and "cannot be kept" in printed and (claude.folder / "new").read_text() == TEN * 10


def test_it_takes_back_one_earlier_call_by_its_id_or_the_whole_turn(claude, app):
    passes(claude, "echo first > first")
    start = everything(claude.folder)
    claude.session["prompt_id"] = "second message"
    passes(claude, OWN, "echo a > a", "rm README.md", "git add -A && git commit -qm All", "echo b >> app.py")
    undo(claude, "--turn")
    assert everything(claude.folder) == start
    passes(claude, "echo c > c")
    undo(claude, listed(claude)[0]["id"])
    assert not (claude.folder / "first").exists() and (claude.folder / "c").exists()


def test_a_persons_save_during_a_test_run_is_no_part_of_the_call(claude, app):
    start = app.read_text()
    passes(claude, "echo x > new")
    claude.on_finish = lambda: app.write_text(start + "theirs = 1\n")
    do(claude, "pytest")
    undo(claude)
    assert app.read_text() == start + "theirs = 1\n" and not (claude.folder / "new").exists()


def test_a_persons_edit_after_a_command_that_they_turned_down_is_no_part_of_it(claude, app):
    claude.on_approval = lambda arguments: False
    do(claude, "black .")
    app.write_text(text := app.read_text() + "theirs = 1\n")
    assert command(claude, "undo", "--yes")[0] == 2 and app.read_text() == text


def test_a_merge_that_stopped_at_a_conflict_is_given_up(claude, app):
    by_person(claude, "git switch -qc idea; sed -i s/100/300/ app.py; git commit -qam Theirs; git switch -q main")
    passes(claude, OWN_COMMIT)
    before = everything(claude.folder)
    assert "CONFLICT" in do(claude, "git merge idea")
    undo(claude)
    assert everything(claude.folder) == before and "working tree clean" in git(claude.folder, "status")
    assert not (claude.folder / ".git/MERGE_HEAD").exists()


def test_a_program_that_has_the_database_open_sees_the_table_come_back(claude, app):
    by_person(claude, DATABASE)
    database = sqlite3.connect(claude.folder / "shop.db")
    assert len(database.execute("select * from orders").fetchall()) == 3
    assert LOST in do(claude, sql("drop table orders"))
    undo(claude)
    assert len(database.execute("select * from orders").fetchall()) == 3
    database.close()


def test_a_call_in_another_project_is_not_the_last_one_here(claude, app, tmp_path):
    passes(claude, OWN)
    claude.folder = tmp_path / "tmp"
    assert command(claude, "undo", "--yes")[0] == 2 and "200" in app.read_text()


def test_it_shows_what_it_would_do_and_changes_nothing_unasked(claude, app):
    passes(claude, f"{OWN_COMMIT}; API_TOKEN=abcd1234efgh true")
    done = stateguard("undo", env=claude.environment, cwd=claude.folder, input="")
    assert done.returncode == 2 and "--yes" in done.stderr and "200" in app.read_text()
    assert "revert app.py" in done.stdout and "set branch main to" in done.stdout
    assert "abcd1234" not in listed(claude)[0]["command"]


@pytest.mark.parametrize("arguments", [["0123456789"], ["--json"], ["--list", "--yes"], []], ids=str)
def test_bad_usage_is_named(claude, arguments):
    status, printed = command(claude, "undo", *arguments)
    assert status == 2 and printed.startswith("stateguard: ")
