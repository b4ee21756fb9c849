"""Whose change it is, when a file changes while the agent's command runs. And which branch the agent relies on."""

import pytest

from stateguard_adapters.workspace.authors.lines import Authorship, Difference, discarded
from stateguard_adapters.workspace.files import layout
from stateguard_adapters.workspace.guarding import ledger_updates
from tests.support.agent_scenarios import FORMATTER, REFUSED
from tests.support.agent_steps import TEN, do, passes, read, refused
from tests.support.repositories import LOST, git, losses, restore
from tests.support.workspace_cases import by_person

LONG = "".join(f"value_{number}  =  {number}\n" for number in range(200))


def during(agent, call, action):
    """Someone acts after the command has started, and before its after-hook."""
    agent.on_finish = action
    result = do(agent, call)
    del agent.on_finish
    return result


def test_a_formatter_causes_no_refusal_and_no_note(agent):
    (agent.folder / "format.sh").write_text(FORMATTER)
    file = read(agent, "a.py", LONG)
    assert "stateguard" not in do(agent, "sh format.sh a.py") and file.read_text() == LONG.replace("  ", " ")
    passes(agent, agent.write("a.py", "x\n"))


def test_what_a_formatting_hook_does_to_a_file_read_in_part_is_not_someone_elses_work(claude, app):
    app(claude)
    (file := claude.folder / "long.py").write_text(LONG)
    git(claude.folder, "add", "long.py")
    git(claude.folder, "commit", "-qm", "long")
    passes(claude, claude.read("long.py", limit=5))
    claude._call("edit", *claude.edit("long.py", "value_1 ", "first "))
    file.write_text(file.read_text().replace("  ", " "))
    assert LOST not in do(claude, "git checkout long.py")


def test_a_long_heredoc_through_an_interpreter_is_the_agents_own(agent):
    file = read(agent, "a.py")
    assert "stateguard" not in do(agent, f"perl <<'END'\nopen F, '>a.py'; print F <<TEXT;\n{LONG}TEXT\nEND")
    assert file.read_text() == LONG
    passes(agent, agent.write("a.py", "x\n"))


def test_a_short_change_is_shown_whole_whoever_made_it(agent):
    file = read(agent, "a.txt")
    result = during(agent, "perl -e 1", lambda: file.write_text(TEN + "by a person\n"))
    assert "stateguard note" in result and "+by a person" in result and not agent.told
    passes(agent, agent.write("a.txt", "x\n"))


def test_a_change_that_is_shown_does_not_validate_a_write_of_the_same_turn(claude):
    read(claude, "a.txt")
    results = claude.turn([claude.shell("perl -e 'system(q(sed -i s,5,25, a.txt))'"), claude.write("a.txt", "x\n")])
    assert "+line 25" in results[0] and REFUSED in results[1]


def test_no_diff_is_shown_of_a_file_that_was_only_glimpsed(claude):
    (file := claude.folder / "keys").write_text("name\nsecret one\n")
    do(claude, "head -1 keys")
    assert "secret" not in during(claude, "perl -e 1", lambda: file.write_text("name\nsecret two\n"))


def test_a_version_that_git_holds_is_the_commands_doing(claude, app):
    file = app(claude)
    git(claude.folder, "checkout", "-qb", "side")
    file.write_text(LONG)
    git(claude.folder, "commit", "-qam", "long")
    git(claude.folder, "checkout", "-q", "main")
    assert "stateguard" not in do(claude, "git checkout -q side")
    passes(claude, claude.write("app.py", "x\n"))


def test_its_own_long_change_that_comes_back_from_a_stash_is_seen(claude, app):
    app(claude)
    passes(claude, claude.write("app.py", LONG), "git stash", "git stash pop", claude.write("app.py", "x\n"))


@pytest.mark.parametrize("run", ["pytest -q", "uv run pytest | tail", ".venv/bin/python -m mypy .", "npm test"])
@pytest.mark.parametrize("later", ["rm app.py", "git checkout app.py"])
def test_an_edit_during_a_test_run_is_the_persons(claude, app, run, later):
    file = app(claude)
    claude.run_Bash = lambda arguments: ("passed", {"tool_response": {"stdout": "passed"}})
    assert during(claude, run, lambda: file.write_text(file.read_text() + "THEIRS = 1\n")) == "passed"
    del claude.run_Bash
    assert "+THEIRS = 1" in refused(claude, later)


def test_a_test_runs_reports_are_its_own_and_a_new_source_file_is_the_persons(claude, app):
    app(claude)
    during(claude, "pytest", lambda: [(claude.folder / name).write_text(TEN) for name in ("junit.xml", "idea.py")])
    assert "idea.py" in (refusal := refused(claude, "git clean -f")) and "junit" not in refusal
    assert LOST in do(claude, "perl -e 'system q(git clean -f)'")
    assert [version["path"] for version in losses(claude)] == [str(claude.folder / "idea.py")]


def test_a_file_that_each_test_run_writes_anew_is_no_loss(claude, app):
    app(claude)

    def run(arguments):
        (claude.folder / "report.md").write_text(next(texts))
        return "passed", {"tool_response": {"stdout": "passed"}}

    claude.run_Bash, texts = run, iter([TEN, LONG])
    assert [do(claude, "pytest"), do(claude, "pytest")] == ["passed", "passed"]


def test_what_a_command_wrote_in_its_last_moment_is_its_own(agent, app):
    app(agent)
    (agent.folder / "lib").mkdir()
    for number in range(5):
        do(agent, agent.write(f"lib/{number}.py", TEN))
        assert LOST not in do(agent, f"cp -r lib ../tmp/lib{number}") + do(agent, f"rm -r ../tmp/lib{number}")


def test_a_person_who_rewrites_their_own_line_during_a_test_run_loses_nothing(claude, edited):
    file = edited(claude)
    assert LOST not in during(claude, "pytest", lambda: file.write_text(file.read_text().replace("True", "False")))
    assert LOST in during(claude, "pytest", file.unlink)
    restore(claude, "app.py")
    assert "BY_A_PERSON = False" in file.read_text()


@pytest.mark.parametrize("run", ["pytest", "perl -e 1"])
@pytest.mark.parametrize("act", ["git commit -q --amend -m Better", "git stash pop -q", "git commit -qam Next"])
def test_a_persons_own_use_of_git_during_a_command_is_no_loss(claude, edited, run, act):
    edited(claude)
    by_person(claude, "git commit -qam Theirs; echo more >> other.txt; git stash -q; echo x >> app.py")
    assert LOST not in during(claude, run, lambda: by_person(claude, act)) and not claude.told


def test_a_linter_that_fixes_is_not_taken_to_leave_sources_alone(claude, app):
    file = app(claude)
    during(claude, "ruff check --fix .", lambda: file.write_text(file.read_text().replace("VERSION", "V")))
    passes(claude, "rm app.py")


def test_changes_too_many_to_enter_at_once_are_entered_when_a_call_relies_on_them(codex, monkeypatch):
    monkeypatch.setattr(ledger_updates, "MOST_ENTERED", 2)
    files = [read(codex, f"{number}.sh", f"echo  {number}\n") for number in range(4)]
    passes(codex, *['perl -e \'for (<*.sh>) { open F, ">>$_"; print F ": \\n" }\''] * 2)
    files[0].write_text("echo by a person\n")
    passes(codex, "sh 1.sh", "rm 2.sh")
    refused(codex, "sh 0.sh")
    refused(codex, "echo x > 3.sh")


def test_a_sub_agents_write_surprises_its_parent_once(claude, app):
    app(claude)
    claude.session["agent_id"] = "helper"
    passes(claude, claude.read("app.py"), claude.write("app.py", "HELPER = 1\n"), claude.write("new.py", "A = 1\n"))
    del claude.session["agent_id"]
    assert "+HELPER = 1" in refused(claude, "rm app.py")
    passes(claude, claude.read("app.py"), "rm app.py", "perl -e 'unlink <*.py>'")
    assert not losses(claude) and not (claude.folder / "new.py").exists()


@pytest.mark.parametrize(
    "act",
    [
        "git commit -qam mine",
        "git status && git commit -qam mine",
        "git push ../tmp/up",
        "git merge main",
        "git cherry-pick main",
    ],
)
def test_a_commit_or_push_on_a_branch_that_the_agent_has_not_seen_is_refused(agent, app, act):
    app(agent)
    passes(agent, agent.edit("app.py", "VERSION = 1", "VERSION = 2"))
    git(agent.folder, "checkout", "-qb", "theirs")
    passes(agent, "perl -e 1", "git status --short")
    refusal = refused(agent, act)
    assert "branch main" in refusal and "branch theirs" in refusal and "mine" not in git(agent.folder, "log")
    look = refusal.partition("Run `")[2].partition("`")[0]
    assert REFUSED in agent.turn([agent.shell(look), agent.shell(act)])[1]
    passes(agent, act)


def test_the_agents_own_switches_cause_no_refusal(codex, app):
    app(codex)
    commit = "git commit -q --allow-empty -m x"
    passes(codex, "git switch -qc one", commit, 'sh -c "$(echo git) checkout -q --detach"', commit)
    passes(codex, "git worktree add -q ../tmp/tree -b two", f"cd ../tmp/tree && {commit}")
    git(codex.folder, "checkout", "-q", "main")
    passes(codex, f"git checkout -q one && {commit}", commit)


@pytest.mark.parametrize(
    ("name", "old", "new", "same"),
    [
        ("a.py", b"f(a,'b')\n", b'f(\n    a,\n    "b",\n)\n', True),
        ("a.py", b"x = (a + b) * c\n", b"x = a + b * c\n", False),
        ("a.py", b"if a:\n    b()\nc()\n", b"if a:\n    b()\n    c()\n", False),
        ("a.py", b"a = 1\n", b"a = 1  # why\n", False),
        ("a.js", b"let a='b'\n", b'let a = "b";\n', True),
        ("a.py", b"a = 0xff, u'it\\'s' #why\n", b'a = 0xFF, "it\'s"  # why\n', True),
        ("a.csv", b"a,b\n", b"a b\n", False),
        ("a.js", b"f()\n", b"f\n", False),
    ],
)
def test_only_a_change_of_layout_is_the_same_code(name, old, new, same):
    assert layout.same_code(name, old, new) is same


@pytest.mark.parametrize(
    ("work", "now", "kept"),
    [
        (b"a\nb\nmine\n", b"A\nb\nmine\n", True),
        (b"a\nb\nmine\n", b"a\nb\nmine too\n", True),
        (b"a\nb\nf(one, two)\n", b"a\nb\nf(\n  one,\n  two,\n)\n", True),
        (b"a\nb\nx = old(y)\n", b"a\nb\nx = new(y)\n", True),
        (b"a\nb\nmine\n", b"a\nb\nc\n", False),
        (b"a\nb = 250\n", b"a\nb = 300\n", False),
        (b"a\n", b"a\nb\nc\n", False),
        (b"a\n", b"A\n", True),
    ],
)
def test_work_is_discarded_if_its_words_are_gone_or_the_lines_that_it_removed_are_back(work, now, kept):
    (followed := Authorship()).change(base := b"a\nb\n", work, "person")
    theirs = followed.work(work, base, besides="agent")
    assert theirs and bool(discarded(theirs, Difference(work, now))) is not kept


@pytest.mark.parametrize("run", ["make test", "npm install"])
def test_a_save_during_a_command_stays_the_persons_and_their_revision_of_it_is_no_loss(claude, app, run):
    file = app(claude)
    start = file.read_text()
    claude.run_Bash = lambda arguments: ("done", {"tool_response": {"stdout": "done"}})
    for line in ("limit = 250\n", "limit = 300\n", "other_idea()\n"):
        assert LOST not in during(claude, run, lambda line=line: file.write_text(start + line))
    del claude.run_Bash
    passes(claude, claude.read("app.py"))
    assert LOST in do(claude, "git checkout -- .") and "may be yours" in claude.told[0]
    restore(claude, "app.py")
    assert file.read_text() == start + "other_idea()\n"


@pytest.mark.parametrize("discard", ["git reset -q --hard", "rm moved.txt"])
@pytest.mark.parametrize("theirs", ["", "before the move", "after the move"])
def test_a_committed_file_that_the_agent_has_moved_holds_only_the_work_that_git_lacks(claude, app, discard, theirs):
    app(claude)
    if theirs == "before the move":
        (claude.folder / "other.txt").write_text("one\ntwo\nthree\nby a person\n")
    passes(claude, "git mv other.txt moved.txt")
    if theirs == "after the move":
        (claude.folder / "moved.txt").write_text("one\ntwo\nthree\nby a person\n")
    (refused if theirs else passes)(claude, discard)
    assert not claude.told


def test_a_version_that_the_agent_staged_and_has_rewritten_since_is_still_its_own(claude, app):
    app(claude)
    passes(claude, claude.write("new.py", "first = 1\n"), "git add -A", claude.write("new.py", "second = 2\n"))
    passes(claude, "git add -A; git commit -qm Step")
    assert not claude.told
