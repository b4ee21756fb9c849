"""Two conversations in one checkout."""

import contextlib
from unittest import mock

import pytest

from tests.support.agent_scenarios import REFUSED
from tests.support.agent_steps import do, passes, refused
from tests.support.repositories import LOST, git
from tests.support.workspace_cases import Case, set_up


@contextlib.contextmanager
def other(agent):
    with mock.patch.dict(agent.session, session_id="two"):
        yield


@pytest.fixture
def edited(agent):
    """The second conversation has changed app.py, which the first has read."""
    set_up(agent, Case("true", "", ("cat app.py",)))
    with other(agent):
        passes(agent, "cat app.py", agent.edit("app.py", "LIMIT = 100", "LIMIT = 250"))


def test_a_refusal_names_the_agent_that_wrote_the_change(agent, edited):
    with other(agent):
        passes(agent, agent.write("new.py", "A = 1\n"))
    for call in ("git checkout -- .", "git clean -f"):
        assert f"another agent ({agent.name}, session two)" in refused(agent, call)


@pytest.mark.parametrize("taking", ["git stash -q", "perl -e 'system q(git checkout -q -- .)'"])
def test_one_whose_work_is_taken_away_is_told_with_its_next_result(agent, edited, taking):
    assert (LOST in do(agent, taking)) == ("checkout" in taking)
    with other(agent):
        assert "session one) has stashed or discarded your" in (told := do(agent, agent.read("README.md")))
        assert ("git has it" in told) == ("stash" in taking) and "stateguard" not in do(agent, "ls")


def test_it_is_told_before_it_commits_half_its_work(agent, edited):
    do(agent, "git stash -q")
    with other(agent):
        assert "app.py" in refused(agent, "git commit -q --allow-empty -am Mine")


@pytest.mark.parametrize("commit", ["git add -A && git commit -qm Mine", "git commit -qam Mine"])
def test_one_that_is_about_to_commit_anothers_files_is_told_once(agent, edited, commit):
    passes(agent, "echo mine >> README.md", "git add README.md && git commit -qm Own", "echo mine >> README.md")
    assert "app.py" in (refusal := refused(agent, commit)) and "README" not in refusal
    assert REFUSED not in do(agent, commit) and "Mine" in git(agent.folder, "log")


def test_a_new_conversation_may_rename_across_the_last_ones_work_and_commit_it(agent, edited):
    agent.session["session_id"] = "three"
    assert "stateguard" not in do(agent, "sed -i s/LIMIT/CEILING/ *.py") + do(agent, "git commit -qam All")


def test_what_one_writes_during_the_others_command_is_still_its_own(claude):
    set_up(claude, Case("true", ""))

    def meanwhile():
        del claude.on_finish
        with other(claude):
            passes(claude, claude.write("theirs.json", "[1]\n"))

    claude.on_finish = meanwhile
    passes(claude, "perl -e 1")
    assert "session two" in refused(claude, "git clean -f")
