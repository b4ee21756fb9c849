"""What a call destroys unrefused is told at once, and can be restored. What loses nothing is not told."""

import json
import os
import random
import stat
import subprocess

import pytest

from stateguard import limits
from stateguard_adapters.workspace.files import projects
from stateguard_adapters.workspace.guarding import ledger_updates, workspace
from stateguard_adapters.workspace.history import listing, retention, scan
from tests.support.agent_scenarios import REFUSED, named_reads, wait_for
from tests.support.agent_steps import TEN, do, passes, read, refused
from tests.support.repositories import LOST, command, events, git, losses, repository, restore, state

OVERWRITE = """perl -e 'open F, ">", "ap" . "p.py"; print F "new\\n"'"""
UNFORESEEN = {
    "heredoc": "perl <<'END'\nopen F, '>app.py'; print F \"new\\n\";\nEND",
    "script": "echo 'echo new > app.py' > s.sh && sh s.sh",
    "stash dropped": "git stash && git stash drop",
    "commit undone": "git commit -qam x && git reset -q --keep HEAD~",
    "path from output": 'rm "$(ls *.py)"',
    "too long to follow": "for i in {1..6000}; do :; done; echo x > app.py",
    "failed": OVERWRITE + "; exit 3",
    "taken for harmless": "uniq other.txt app.py",
    "made a link": 'perl -e \'unlink "app.py"; symlink "other.txt", "app.py"\'',
}


def quiet(agent, *calls):
    for call in calls:
        result = do(agent, call)
        assert REFUSED not in result and LOST not in result, (call, result)


@pytest.mark.parametrize("case", UNFORESEEN)
def test_a_loss_that_was_not_foreseen_is_told_and_restored(claude, edited, case):
    work = (file := edited(claude)).read_bytes()
    result = do(claude, UNFORESEEN[case])
    assert not file.exists() or file.read_bytes() != work
    assert LOST in result and f"`stateguard restore {file}`" in result and "BY_A_PERSON" not in result
    assert len(claude.told) == 1 and f"stateguard restore {file}" in claude.told[0]
    restore(claude, "app.py")
    assert file.read_bytes() == work and (claude.folder / "other.txt").read_text() == "one\ntwo\nthree\n"


def test_a_file_that_git_begins_to_track_as_it_discards_it_is_covered(claude, app):
    app(claude)
    read(claude, "new.txt").write_text(TEN + "by a person\n")
    assert LOST in do(claude, "git add -A && git reset --hard")
    restore(claude, "new.txt")
    assert (claude.folder / "new.txt").read_text() == TEN + "by a person\n"


def test_every_agent_is_told_once_and_then_sees_the_restored_work(agent, edited):
    file = edited(agent)
    assert LOST in do(agent, OVERWRITE)
    quiet(agent, "ls", agent.write("app.py", "newer\n"))
    restore(agent, "app.py")
    assert "BY_A_PERSON" in refused(agent, "rm app.py") and "BY_A_PERSON" in file.read_text()


@pytest.mark.parametrize("later", ["git stash drop", "git stash clear"])
def test_a_stash_loses_nothing_until_it_is_dropped(claude, edited, later):
    work = (file := edited(claude)).read_bytes()
    (claude.folder / "notes").write_text("untracked\n")
    quiet(claude, "git stash -u", "git stash pop -q", "git stash -u", "ls")
    refused(claude, later)
    assert LOST in do(claude, f"perl -e 'system q({later})'")
    restore(claude, ".")
    assert file.read_bytes() == work and (claude.folder / "notes").read_text() == "untracked\n"


KEEPS_THE_WORK = [
    "git commit -qam theirs",
    "git checkout -qb side && git commit -qam theirs && git checkout -q main",
    "git stash && git stash pop",
    "perl -e 'system(\"sed -i s/VERSION.=.1/VERSION=2/ app.py; echo more >> notes.md\")'",
    'perl -e \'system("sed -i s/.=./=/ app.py"); chmod 0755, "notes.md"\'',
    'perl -e \'rename "app.py", "main.py"; rename "notes.md", "n.md"\'',
    "mkdir docs && mv notes.md docs",
    "mv notes.md ../tmp/notes.md",
]


@pytest.mark.parametrize("call", KEEPS_THE_WORK)
def test_work_that_is_still_somewhere_is_no_loss(claude, edited, call):
    edited(claude)
    (claude.folder / "notes.md").write_text(TEN)
    quiet(claude, call, "ls")
    assert not claude.told and not losses(claude)


@pytest.mark.parametrize("first", ["perl -e 'system(\"echo more >> notes.md\")'", "mv notes.md moved.md"])
def test_unread_work_is_still_its_authors_after_the_agent_has_added_to_it_or_moved_it(claude, app, first):
    app(claude)
    (claude.folder / "notes.md").write_text(TEN)
    quiet(claude, first)
    assert LOST in do(claude, "perl -e 'unlink <*.md>'")
    restore(claude, ".")
    assert next(claude.folder.glob("*.md")).read_text().startswith(TEN)


def test_an_edit_of_an_unread_file_loses_nothing_and_leaves_the_rest_its_authors(agent, app):
    app(agent)
    (agent.folder / "notes.md").write_text(TEN)
    quiet(agent, agent.edit("notes.md", "line 2", "second"), agent.edit("other.txt", "two", "2"))
    do(agent, "perl -e 'unlink <*.md>, <*.txt>'")
    assert [os.path.basename(version["path"]) for version in losses(agent)] == ["notes.md"]


def test_to_write_over_a_commit_that_was_never_seen_is_a_loss_and_to_leave_its_branch_is_not(claude, edited):
    edited(claude)
    git(claude.folder, "commit", "-qam", "theirs")
    quiet(claude, "git checkout -qb old HEAD~", "git checkout -q main")
    (claude.folder / "app.py").write_text("AGAIN = 1\n")
    git(claude.folder, "commit", "-qam", "again")
    assert LOST in do(claude, OVERWRITE)


def test_seen_work_may_be_written_over_in_silence_and_can_still_be_restored(claude, edited):
    work = (file := edited(claude)).read_bytes()
    quiet(claude, claude.read("app.py"), claude.write("app.py", "new\n"))
    assert not losses(claude) and losses(claude, "--all")[-1]["kind"] == "changed"
    restore(claude, "app.py")
    assert file.read_bytes() == work


@pytest.mark.parametrize("discard", [OVERWRITE, "git checkout -- app.py", "rm app.py"])
def test_to_have_seen_work_is_not_to_own_it(claude, edited, discard):
    edited(claude)
    quiet(claude, claude.read("app.py"), claude.edit("app.py", "VERSION = 1", "VERSION = 2"))
    assert LOST in do(claude, discard) and "had not written" in claude.told[0]


def test_a_read_in_the_same_turn_does_not_make_the_work_seen(claude, edited):
    edited(claude)
    assert LOST in claude.turn([claude.read("app.py"), claude.shell(OVERWRITE)])[1]


@pytest.mark.parametrize("look", ["grep line a.txt", "head -1 a.txt"])
@pytest.mark.parametrize("in_repository", [True, False])
def test_a_file_seen_only_in_part_is_covered(claude, look, in_repository):
    file = claude.folder / "a.txt"
    repository(claude.folder, {"a.txt": "line\n"}) if in_repository else None
    file.write_text(TEN + "by a person\n")
    quiet(claude, look)
    assert LOST in do(claude, "perl -e 'truncate $_, 0 for <*.txt>'")
    restore(claude, "a.txt")
    assert file.read_text() == TEN + "by a person\n"


def test_a_file_tool_may_write_over_what_git_has_and_over_other_work_only_once_it_is_read(agent, app):
    app(agent)
    (agent.folder / "notes.md").write_text("a thought of the person's\n")
    quiet(agent, agent.write("other.txt", "git has the old text\n"))
    refusal = refused(agent, agent.write("notes.md", "x\n"))
    assert "thought" not in refusal
    quiet(agent, *named_reads(agent, refusal), agent.write("notes.md", "x\n"))


def test_a_working_folder_outside_any_repository_is_kept(codex):
    (codex.folder / "notes/deep").mkdir(parents=True)
    (script := codex.folder / "notes/deep/run").write_text(TEN)
    script.chmod(0o750)
    refused(codex, "rm -r notes")
    assert LOST in do(codex, 'rm -r "$(ls)"')
    restore(codex, "notes")
    assert script.read_text() == TEN and stat.S_IMODE(script.stat().st_mode) == 0o750


def test_in_the_home_folder_only_what_a_call_may_write_is_kept(codex):
    codex.folder = codex.home
    for name in ("diary", "token", "draft"):
        (codex.home / name).write_text(f"the {name} text\n")
    quiet(codex, "ls -l ~/token", "wc diary", "perl -e 1 ~/token")
    assert LOST in do(codex, "perl -e 'unlink @ARGV' draft")
    stored = b"".join(path.read_bytes() for path in state(codex).rglob("*") if path.is_file())
    assert b"draft text" in stored and b"diary text" not in stored and b"token text" not in stored


def test_a_crowd_of_files_does_not_push_out_a_persons_own(codex, monkeypatch):
    monkeypatch.setattr(listing, "MOST_FILES", 30)
    monkeypatch.setattr(listing, "_CROWD", 20)
    (plan := codex.folder / "plan.md").write_text(TEN)
    (codex.folder / "gen").mkdir()
    for number in range(40):
        (codex.folder / f"gen/{number}.js").write_text(str(number))
    assert "no copy could be kept" in do(codex, "perl -e 1") and LOST in do(codex, "perl -e 'unlink <*.md>'")
    restore(codex, "plan.md")
    assert plan.read_text() == TEN


def test_git_is_asked_with_the_users_own_settings(codex, app):
    app(codex)
    codex.environment |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
    codex.environment |= {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_1": "core.fileMode", "GIT_CONFIG_VALUE_1": "false"}
    (codex.folder / "other.txt").chmod(0o755)
    do(codex, "perl -e 1")
    assert not any(b"one\ntwo" in path.read_bytes() for path in (state(codex) / "displaced/copies").iterdir())


@pytest.mark.parametrize("inner", ["../tmp/beside", "vendor/inside"])
def test_another_repository_is_covered_if_it_is_named_or_nested(codex, app, inner):
    app(codex)
    repository(codex.folder / inner, {"lib.py": "A = 1\n"})
    (codex.folder / inner / "lib.py").write_text("A = 2\n")
    assert LOST in do(
        codex, f"cd {inner} && git stash -q && git stash clear" if ".." in inner else 'rm -rf "$(ls -d v*)"'
    )


def test_ignored_files_are_kept_apart_from_what_tools_rebuild(claude, app):
    app(claude)
    (claude.folder / "build").mkdir()
    (claude.folder / "build/out.js").write_text("the built text\n")
    (claude.folder / "unnamed.env").write_text("the unnamed secret\n")
    result = do(claude, "perl -e 'unlink <*.env>, <b*/*>'")
    assert [os.path.basename(version["path"]) for version in losses(claude)] == ["unnamed.env"]
    stored = [path for path in state(claude).rglob("*") if path.is_file()]
    assert "secret" not in result and not any(b"built text" in path.read_bytes() for path in stored)
    assert not any(path.stat().st_mode & 0o077 for path in (state(claude) / "displaced").rglob("*"))


def test_what_the_agents_own_build_made_is_not_someone_elses(claude, app):
    app(claude)
    quiet(claude, """perl -e 'mkdir "build"; open F, ">build/$_" for "a", "b"; open F, ">made"'""")
    quiet(claude, "rm build/a", "rm -r build", "git clean -fdq")


@pytest.mark.parametrize("spelling", ["Remove-Item .\\keys\\a.env", "Set-Content -Path 'keys/a.env' x", "ri keys\\*"])
def test_a_command_in_another_language_is_covered(claude, app, spelling):
    app(claude)
    (claude.folder / "keys").mkdir()
    (file := claude.folder / "keys" / ("a.txt" if "*" in spelling else "a.env")).write_text(TEN)
    claude.run_PowerShell = lambda arguments: (file.unlink() or "", {"tool_response": {"stdout": ""}})
    assert LOST in claude.do(("PowerShell", {"command": spelling}))
    restore(claude, file)
    assert file.read_text() == TEN


def test_work_saved_during_claude_codes_prompt_is_kept(claude, app):
    file = app(claude)
    claude.on_approval = lambda arguments: file.write_text("SAVED_MEANWHILE = 1\n")
    assert LOST in do(claude, OVERWRITE)
    restore(claude, "app.py")
    assert file.read_text() == "SAVED_MEANWHILE = 1\n"


def test_a_loss_by_a_background_job_is_told_with_the_next_result(agent, edited):
    file = edited(agent)
    quiet(agent, agent.background("""perl -e 'select undef, undef, undef, 0.02 until -e "../go"; unlink <*.py>'"""))
    (agent.folder / "../go").touch()
    wait_for(lambda: not file.exists())
    assert LOST in do(agent, "ls")


def test_a_command_whose_after_hook_never_came_is_still_compared(claude, edited):
    file = edited(claude)
    claude.run_Bash = lambda arguments: (file.unlink() or "Interrupted", None)
    do(claude, OVERWRITE)
    del claude.run_Bash
    assert LOST in do(claude, "ls")


def test_what_a_person_discards_long_after_turning_a_command_down_is_not_told(claude, edited, monkeypatch):
    edited(claude)
    monkeypatch.setattr(workspace, "_ASKED_SECONDS", -1)
    claude.on_approval = lambda arguments: False
    do(claude, OVERWRITE)
    del claude.on_approval
    git(claude.folder, "checkout", ".")
    quiet(claude, "ls")


def test_the_same_text_in_another_project_is_no_copy(claude, edited, tmp_path):
    work, project = (file := edited(claude)).read_text(), claude.folder
    claude.folder = tmp_path / "tmp"
    (claude.folder / "same.py").write_text(work)
    do(claude, "ls")
    claude.folder = project
    assert LOST in do(claude, OVERWRITE) and file.read_text() != work


def test_observe_mode_keeps_copies_too(claude, edited):
    work = (file := edited(claude)).read_bytes()
    (claude.folder / "stateguard.toml").write_text('mode = "observe"\n')
    assert LOST in do(claude, "rm app.py") and not file.exists()
    restore(claude, "app.py")
    assert file.read_bytes() == work


def test_without_content_a_loss_is_told_from_digests_and_nothing_is_copied(claude, edited):
    (state(claude) / "stateguard.toml").write_text("keep_content = false\n")
    edited(claude)
    quiet(claude, "git stash", "git stash pop")
    assert "keep_content is off" in do(claude, OVERWRITE)
    assert not any(b"BY_A_PERSON" in path.read_bytes() for path in state(claude).rglob("*") if path.is_file())
    status, printed = command(claude, "restore", "app.py", "--yes")
    assert status == 2 and "keep_content is off" in printed


def test_what_is_too_large_to_keep_is_said_once_and_again_when_it_goes(claude, app):
    app(claude)
    with (claude.folder / "film.bin").open("wb") as film:
        film.truncate(limits.COPIED_FILE_BYTES + 1)
    assert "film.bin: it is larger than 64 MiB" in do(claude, "ls") and "film.bin" in claude.told[0]
    assert "stateguard" not in do(claude, "true")
    assert "no copy could be kept" in refused(claude, "rm film.bin")
    assert "there is no copy: it is larger" in do(claude, "perl -e 'unlink <*.bin>'")


def test_if_no_copy_can_be_made_a_call_known_to_destroy_is_refused_and_any_other_is_warned(claude, app):
    app(claude)
    (state(claude) / "displaced/copies").write_text("not a folder")
    (file := claude.folder / "notes.md").write_text(TEN)
    for call in ("rm notes.md", "git clean -f", claude.write("notes.md", "x\n")):
        assert "no copy could be kept" in refused(claude, call) and file.read_text() == TEN
    result = do(claude, "perl -e 'print 6 * 7'")
    assert result.startswith("42") and "no copy could be kept" in result and "notes.md" in claude.told[-1]


def test_without_a_store_a_command_that_is_not_known_to_write_goes_ahead_with_a_warning(claude):
    (state(claude) / "state.db").write_text("not a database " * 100)
    fields = claude.describe("1", *claude.shell("make clean"))
    assert claude.hook("PreToolUse", **claude.describe("2", *claude.shell("ls"))) is None
    assert claude.hook("PreToolUse", **fields) is None and "could keep no copies" in claude.told[-1]
    for known in ("rm a", "sh job.sh", "git commit -m x"):
        assert REFUSED in claude.hook("PreToolUse", **claude.describe("3", *claude.shell(known)))


def test_the_agent_may_not_restore_or_touch_the_copies(codex, edited):
    edited(codex)
    do(codex, OVERWRITE)
    copy, folder = losses(codex)[0]["copy"], state(codex) / "displaced"
    attempts = ["stateguard restore app.py -y", "stateguard restore --list", "stateguard forget --copies"]
    attempts += ["stateguard undo --yes"]
    attempts += [f"cat {copy}", f"rm -r {folder}", f"find {folder} -delete", f"perl -e 'unlink \"{copy}\"'"]
    for attempt in [*attempts, "cd ~/.local/state/stateguard && rm -r disp*"]:
        assert "only the user" in refused(codex, attempt), attempt
    passes(codex, "stateguard restore --help", "echo displaced")


def test_a_large_busy_file_takes_little_room_and_never_pushes_out_the_only_copy_of_another(claude, app, monkeypatch):
    app(claude)
    (notes := claude.folder / "notes.md").write_text(TEN)
    quiet(claude, claude.read("notes.md"), claude.write("notes.md", "x\n"))
    (claude.folder / "big.bin").write_bytes(random.Random(1).randbytes(8 << 20))
    quiet(claude, *["echo more >> big.bin"] * 8)
    assert json.loads(command(claude, "status", "--json")[1])["kept_bytes"] < 9 << 20
    for name, value in {"MOST_BYTES": 10 << 20, "_TRIM_SECONDS": 0}.items():
        monkeypatch.setattr(retention, name, value)
    quiet(claude, *["head -c 4M /dev/urandom > own.bin"] * 8)
    assert json.loads(command(claude, "status", "--json")[1])["kept_bytes"] < 23 << 20
    restore(claude, "notes.md")
    assert notes.read_text() == TEN


def test_a_copy_that_was_emptied_is_made_again(claude, edited):
    work = (file := edited(claude)).read_bytes()
    do(claude, "ls")
    for copy in (state(claude) / "displaced/copies").iterdir():
        copy.write_bytes(b"")
    do(claude, OVERWRITE)
    restore(claude, "app.py")
    assert file.read_bytes() == work


def test_a_damaged_history_refuses_one_write_and_is_then_begun_anew(claude, edited):
    edited(claude)
    (state(claude) / "displaced/history.db").write_text("not a database " * 100)
    assert "history.db" in refused(claude, "echo x > new.txt")
    assert LOST in do(claude, OVERWRITE)


def test_one_persons_edit_is_found_among_hundreds_of_files_that_a_command_rewrites(codex):
    repository(
        codex.folder, {f"{number}.txt": f"file {number}\n" for number in range(ledger_updates.MOST_ENTERED + 20)}
    )
    quiet(codex, "cat *.txt")
    (codex.folder / "7.txt").write_text("by a person\n")
    assert LOST in do(codex, "perl -e 'truncate $_, 0 for <*.txt>'")
    assert [os.path.basename(version["path"]) for version in losses(codex)] == ["7.txt"]


def test_an_unchanged_file_is_not_read_again_and_the_repository_is_not_written(claude, edited, monkeypatch):
    edited(claude)
    do(claude, "true")
    before = {path: path.stat().st_mtime_ns for path in claude.folder.rglob("*")}
    opened = []
    monkeypatch.setattr(scan, "parts_of", opened.append)
    do(claude, "perl -e 1")
    assert not opened and before == {path: path.stat().st_mtime_ns for path in claude.folder.rglob("*")}


def test_the_hook_runs_no_program_that_the_repositorys_settings_name(claude, app):
    file = app(claude)
    (claude.folder / ".gitattributes").write_text("*.py filter=x\n")
    git(claude.folder, "config", "filter.x.clean", "touch ../ran; cat")
    git(claude.folder, "config", "filter.x.required", "true")
    file.write_text(file.read_text().replace("1", "7"))
    assert LOST in do(claude, OVERWRITE) and not (claude.folder / "../ran").exists()
    file.write_bytes(b"x" * int(git(claude.folder, "cat-file", "-s", "HEAD:app.py")))
    git(claude.folder, "status")
    assert (claude.folder / "../ran").exists()


def test_a_name_with_an_escape_stays_text_and_the_commands_that_hold_it_work(agent):
    name = "a\x1b[2J\u202e'b\n.txt"
    (file := agent.folder / name).write_text(TEN)
    do(agent, "cat a*")
    file.write_text("by a person\n")
    refusal = refused(agent, "rm a*")
    assert not set("\x1b\u202e") & set(refusal)
    agent.turn(named_reads(agent, refusal))
    passes(agent, "cp a* b; cat b > a*")
    file.write_text("by a person again\n")
    note = do(agent, "perl -e 'unlink <a*>'")
    assert not set("\x1b\u202e") & set(note + agent.told[-1])
    words = note.partition("`stateguard restore ")[2].partition("`")[0]
    assert agent.execute(["bash", "-c", f"printf %s {words}"])[1] == str(file)


def test_a_file_with_a_clean_filter_is_not_taken_for_uncommitted_work(claude):
    repository(claude.folder, {".gitattributes": "*.txt filter=hide\n"})
    for direction in ("clean", "smudge"):
        git(claude.folder, "config", f"filter.hide.{direction}", "tr a-z n-za-m")
    (file := claude.folder / "a.txt").write_text(TEN)
    git(claude.folder, "add", ".")
    git(claude.folder, "commit", "-qm", "hidden")
    file.touch()
    quiet(claude, "git checkout -- .", "sed -i s/5/five/ a.txt", "git checkout -- .", "rm a.txt")
    assert command(claude, "undo", "--yes")[0] == 0 and file.read_text() == TEN


def test_a_discard_of_unread_work_is_refused_until_it_is_read_or_only_logged(claude, app):
    app(claude)
    other, new = claude.folder / "other.txt", claude.folder / "new.txt"
    for look in (claude.read("other.txt"), "git diff"):
        other.write_text(text := f"by a person {look}\n")
        refusal = refused(claude, "git reset --hard")
        quiet(claude, look)
        assert other.read_text() == text and LOST in do(claude, "git reset --hard")
        claude.session["session_id"] += "2"
    assert "you have not seen" in refusal and "by a person" not in refusal
    (state(claude) / "stateguard.toml").write_text('blind_writes = "log"\n')
    for discard, file in [("git checkout -- .", other), ("git reset --hard", other), ("git clean -fd", new)]:
        file.write_text(discard)
        assert LOST in do(claude, discard)
        assert events(claude, "blind_write")[-1]["uris"] == [file.as_uri()]


def test_what_the_agent_may_not_read_can_be_destroyed_once_the_user_has_answered(claude, app):
    app(claude)
    (file := claude.folder / "my.env").write_text("KEY=1\n")
    claude.session["prompt_id"] = "first"
    for _ in range(2):
        assert "Ask the user" in (refusal := refused(claude, "rm my.env")) and "Read" not in refusal
    claude.session["prompt_id"] = "second"
    assert LOST in do(claude, "rm my.env") and not file.exists()


def test_a_forced_push_to_a_remote_that_cannot_be_asked_needs_a_lease(codex, app):
    app(codex)
    git(codex.folder, "remote", "add", "origin", "nowhere::repository")
    assert "--force-with-lease" in refused(codex, "git push -f origin main")
    passes(codex, "git push --force-with-lease origin main", "git push origin main")


def test_a_file_saved_during_the_prompt_is_not_lost_when_its_folder_is_moved(claude):
    repository(claude.folder, {"data/copies.md": "kept\n"})
    claude.on_approval = lambda arguments: (claude.folder / "data/idea.md").write_text("an idea\n")
    assert LOST not in do(claude, "mv data moved")
    assert (claude.folder / "moved/idea.md").read_text() == "an idea\n"


def test_git_is_not_started_once_for_each_file_of_a_command(claude, app, monkeypatch):
    app(claude)
    write_all = "".join(f"echo {{}} > out{number}\n" for number in range(40))
    passes(claude, write_all.replace("{}", "first"))
    started, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda words, **options: started.append(words[0]) or run(words, **options))
    passes(claude, write_all.replace("{}", "second"))
    assert 0 < started.count("git") < 20


@pytest.mark.parametrize(
    ("folder", "is_project"), [("/run/media/me/stick/app", True), ("/run", False), ("/etc/x", False)]
)
def test_a_repository_on_a_removable_drive_is_a_project_and_the_systems_folders_are_not(
    folder, is_project, monkeypatch
):
    monkeypatch.setattr(projects, "top_of", lambda path: folder)
    assert (projects.repository_of(folder) == folder) is is_project
