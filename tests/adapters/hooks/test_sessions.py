"""Which calls are refused over the course of a session, and which are not."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from stateguard_adapters.fs import File
from stateguard_adapters.workspace.guarding import workspace
from tests.support.agent_scenarios import FORMATTER, named_reads, wait_for
from tests.support.agent_steps import TEN, passes, read, refused
from tests.support.coding_agents import HUNKS, TWINS
from tests.support.programs import program

GIT = "git -c user.name=a -c user.email=a@example.invalid"


def test_every_way_of_writing_verifies_first(agent):
    subprocess.run([program("git"), "init", "-q"], cwd=agent.folder, check=True)
    file = read(agent, "src/app.txt")
    passes(agent, "git add src; echo other > other")
    file.write_text(changed := TEN.replace("line 5", "line 5, by a person"))
    commands = ["echo x > %", "echo x | tee %", "cp other %", "mv other %", "mv % other", "rm %", "rm -r src", "sh %"]
    commands += ["sed -i s/line/x/ %", "git checkout -- %", "git reset --hard", "cd src; rm *.txt", "find . -delete"]
    commands += ["cat %; rm %", "echo x > % && sh %", "mv % new && sh new", "mv src lib && sh lib/app.txt"]
    commands += ["mv src lib && rm -r lib", "mv src lib; echo x > lib/app.txt", "cat > % <<END; ls\nENDPOINT=1\nEND"]
    calls = [agent.write("src/app.txt", "x\n"), agent.edit("src/app.txt", "line 5", "x")]
    for call in calls + [command.replace("%", "src/app.txt") for command in commands]:
        assert "by a person" in refused(agent, call), call
        assert file.read_text() == changed


def test_of_two_conversations_the_later_writer_is_refused(agent):
    file = read(agent, "plan.md")
    agent.session["session_id"] = "two"
    passes(agent, agent.read("plan.md"), agent.write("plan.md", "by two\n"))
    agent.session["session_id"] = "one"
    refused(agent, agent.write("plan.md", "by one\n"))
    passes(agent, agent.write("new.md", "by one\n"))
    assert file.read_text() == "by two\n"


def test_a_subagents_read_does_not_validate_its_parents_write(claude):
    read(claude, "plan.md").write_text("by a person\n")
    claude.session["agent_id"] = "helper"
    passes(claude, claude.read("plan.md"))
    del claude.session["agent_id"]
    refused(claude, "rm plan.md")


def test_saving_the_same_bytes_is_no_change(agent):
    file = read(agent, "a.txt")
    (agent.folder / "saved").write_text(TEN)
    (agent.folder / "saved").replace(file)
    passes(agent, agent.write("a.txt", "new\n"))
    assert file.read_text() == "new\n"


def test_own_writes_pass_until_someone_else_writes(agent):
    file = read(agent, "a.txt")
    passes(
        agent, agent.write("a.txt", "one\n"), "echo two > a.txt", "sed -i s/two/2/ a.txt", agent.write("a.txt", "3\n")
    )
    file.write_text("by a person\n")
    refused(agent, agent.write("a.txt", "four\n"))


def test_an_edit_elsewhere_passes_and_does_not_mark_the_change_as_seen(agent):
    file = read(agent, "a.txt")
    file.write_text(TEN + "by a person\n")
    passes(agent, agent.edit("a.txt", "line 2", "second"), "echo more >> a.txt", "chmod +x a.txt")
    assert "second" in file.read_text()
    refused(agent, agent.write("a.txt", "x\n"))
    refused(agent, "sh a.txt")


@pytest.mark.parametrize("how", ["read", "cat", "write", "redirect", "edit", "append"])
def test_a_change_between_a_tool_and_its_after_hook_is_not_taken_as_seen(agent, how):
    file = agent.folder / "a.txt"
    file.write_text(TEN) if how in ("read", "cat", "edit") else read(agent, "a.txt")
    agent.on_finish = lambda: file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    calls = {"read": agent.read("a.txt"), "cat": "cat a.txt", "write": agent.write("a.txt", "a\nb\n")}
    calls |= {"redirect": "printf 'a\\nb\\n' > a.txt", "edit": agent.edit("a.txt", "line 2", "second")}
    calls["append"] = "printf 'a\\nb\\n' >> a.txt"
    passes(agent, calls[how])
    del agent.on_finish
    refused(agent, agent.write("a.txt", "x\n"))


@pytest.mark.parametrize("added", ["", "by a person\n"])
@pytest.mark.parametrize("hunks", HUNKS, ids=range(len(HUNKS)))
def test_a_patch_is_the_agents_own_wherever_codex_places_it(codex, hunks, added):
    file = read(codex, "a.py", TWINS)
    codex.on_finish = lambda: file.write_text(HUNKS[hunks] + added)
    codex.run_apply_patch = lambda patch: ("Success.", {"tool_response": "Exit code: 0"})
    passes(codex, codex.patch("*** Update File: a.py", hunks))
    del codex.on_finish
    (refused if added else passes)(codex, "echo x > a.py")


@pytest.mark.parametrize("added", ["", "by a person\n"])
@pytest.mark.parametrize(
    ("old", "new", "result"), [("b", "", "\u2018a\u2019\nc\n"), ("'a'", "'d'", "\u2018d\u2019\nb\nc\n")]
)
def test_an_edit_that_claude_code_does_not_take_literally_is_its_own(claude, old, new, result, added):
    file = read(claude, "a.txt", text := "\u2018a\u2019\nb\nc\n")
    claude.on_finish = lambda: file.write_text(result + added)
    claude.run_Edit = lambda arguments: ("edited", {"tool_response": {"originalFile": text}})
    passes(claude, claude.edit("a.txt", old, new))
    del claude.on_finish
    (refused if added else passes)(claude, claude.write("a.txt", "x\n"))


def test_a_long_change_by_an_own_program_stops_only_a_whole_file_write(agent):
    (agent.folder / "grow.sh").write_text("seq 100 | sed 's/^/# /' >> a.sh\n")
    read(agent, "a.sh", "echo one\necho two\n")
    passes(agent, "sh grow.sh", "sh a.sh", agent.edit("a.sh", "echo two", "echo 2"), "sh a.sh")
    passes(agent, *named_reads(agent, refused(agent, agent.write("a.sh", "x\n"))), agent.write("a.sh", "x\n"))


def test_a_formatter_does_not_hide_a_persons_earlier_change(agent):
    (agent.folder / "format.sh").write_text(FORMATTER)
    read(agent, "a.sh", "echo one\n").write_text("echo swapped  \n")
    passes(agent, "sh format.sh a.sh")
    refused(agent, "sh a.sh")


ORDINARY = {
    "git": [
        f"git init -q && git add . && {GIT} commit -qm one",
        f"echo 'echo 2' > a.sh && {GIT} stash -q",
        f"sh a.sh && {GIT} stash pop",
        f"sh a.sh && git checkout -qb other && {GIT} commit -qam two",
        "git checkout -q -",
        "sh a.sh",
        "sed -i s/echo/:/ a.sh",
        "git checkout a.sh",
        "sh a.sh; git mv a.sh b.sh",
        "sh b.sh; git reset -q --hard",
        "sh a.sh; git rm -q a.sh",
        "echo new > a.sh",
    ],
    "logs": [
        "sh a.sh > out 2>&1",
        "cat out",
        "sh a.sh | tee out",
        "sh a.sh >> out",
        "tail out",
        "rm out",
        "sh a.sh > out",
    ],
    "moves": [
        "mv a.sh b.sh",
        "sh b.sh",
        "echo 'echo  x ' > a.sh",
        "mkdir d; mv b.sh d",
        "mv d e",
        "sh e/b.sh",
        "rm -r e",
    ],
    "swap by rename": ["cp a.sh a.bak && sed -i s/one/1/ a.sh", "mv a.bak a.sh", "sh a.sh", "echo x > a.sh"],
    "rewrite": ["sh format.sh a.sh", "sed s/echo/:/ a.sh > new && mv new a.sh", "sh a.sh"],
    "format and look": ["sh format.sh a.sh && cat a.sh", "echo x > a.sh"],
    "look and format": ["cp format.sh b; echo 'x ' > c", "cat format.sh c && sh b c", "rm c"],
    "built in parts": ["echo : > b.sh; echo : >> b.sh; chmod +x b.sh", "./b.sh", "echo : > b.sh"],
    "appends": ["cat >> a.sh <<END\n:\nEND", "echo : >> a.sh; echo : >> a.sh; sh a.sh", "echo x > a.sh"],
    "made empty": ["rm a.sh", "touch a.sh", "echo x > a.sh"],
    "built and run": ["echo : > b.sh; echo : >> b.sh; sh b.sh", "echo x > b.sh"],
    "stopped early": ["false && rm a.sh", "false && echo x > a.sh", "false && mv a.sh b", "sh a.sh", "echo x > a.sh"],
    "generated": ["cat gen.sh", "echo 'echo : > gen.sh' > make.sh; sh make.sh", "sh gen.sh", "rm gen.sh"],
    "links": ["ln -s a.sh now", "cat now", "ln -sfn format.sh now", "sh now", "rm now", "sh a.sh"],
    "devices": [
        "mkfifo pipe; echo x > pipe & cat pipe",
        "head -c 9 /dev/zero > /dev/null",
        "cat /proc/uptime .",
        "rm pipe",
    ],
    "nonsense": ["rm 'a.sh", "echo x > a.sh/x", "cat " + "n" * 5000, "echo x > ''", "", "cd /nowhere; cat a.sh"],
}


@pytest.mark.parametrize("work", ORDINARY)
def test_ordinary_work_raises_no_alarm(codex, work):
    (codex.folder / "format.sh").write_text(FORMATTER)
    read(codex, "a.sh", "echo one  \n")
    passes(codex, *ORDINARY[work])


@pytest.mark.parametrize("by_person", [True, False])
def test_a_change_that_comes_back_from_a_stash_is_still_its_authors(agent, by_person):
    file = read(agent, "a.sh", "echo one\n")
    passes(agent, f"git init -q && git add . && {GIT} commit -qm one")
    file.write_text("echo two\n") if by_person else passes(agent, "echo 'echo two' > a.sh")
    passes(agent, f"{GIT} stash", "sh a.sh", f"{GIT} stash pop")
    assert file.read_text() == "echo two\n"
    passes(agent, f"{GIT} stash", f"{GIT} stash pop", "git checkout a.sh")
    assert len(agent.told) == by_person


def test_lines_picked_by_a_pattern_are_a_first_look_and_clear_nothing(codex):
    (file := codex.folder / "a.txt").write_text(TEN)
    passes(codex, look := "sed -n '/line 2/,/line 4/p' a.txt")
    file.write_text(TEN + "by a person\n")
    passes(codex, look)
    refused(codex, "echo x > a.txt")


@pytest.mark.parametrize(
    ("command", "is_log"),
    [("sort a > out; perl -e 1 &", False), ("perl -e 1 > out &", True), ("(perl -e 1 &) > out", True)],
)
def test_only_the_output_of_the_part_in_the_background_is_taken_for_a_log(codex, monkeypatch, command, is_log):
    monkeypatch.setattr(workspace, "BACKGROUND_SECONDS", -60)
    read(codex, "a")
    file = read(codex, "out")
    passes(codex, command)
    wait_for(lambda: file.read_text() != TEN)
    file.write_text("later\n")
    (passes if is_log else refused)(codex, "rm out")


def test_what_the_agent_knows_moves_with_a_folder(codex):
    read(codex, "src/a.sh").write_text("by a person\n")
    passes(codex, "mv src lib")
    refused(codex, "sh lib/a.sh")


def test_a_patch_that_deletes_or_moves_is_verified(codex):
    read(codex, "a.txt").write_text(TEN + "by a person\n")
    read(codex, "b.txt")
    refused(codex, codex.patch("*** Delete File: a.txt"))
    refused(codex, codex.patch("*** Update File: b.txt", "*** Move to: a.txt", "@@", "-line 2", "+x"))
    passes(codex, codex.patch("*** Update File: b.txt", "*** Move to: c.txt", "@@", "-line 2", "+x"), "rm c.txt")


def test_a_file_that_appeared_or_vanished_is_a_change(agent):
    agent.do(agent.read("new.txt"))
    (agent.folder / "new.txt").write_text("by a person\n")
    refused(agent, agent.write("new.txt", "x\n"))
    read(agent, "gone.txt").unlink()
    passes(agent, *named_reads(agent, refused(agent, "echo x > gone.txt")), "echo x > gone.txt")
    (agent.folder / "gone.txt").unlink()
    passes(agent, "rm -f gone.txt", "echo x > gone.txt")


def test_a_folder_swapped_for_a_link_is_refused(agent):
    read(agent, "work/out.txt")
    (agent.folder / "work").rename(agent.folder / "other")
    (agent.folder / "work").symlink_to("other")
    passes(agent, *named_reads(agent, refused(agent, "echo x > work/out.txt")), "echo x > work/out.txt")


def test_a_command_that_the_person_turns_down_excuses_no_change(agent):
    file = read(agent, "job.sh", "echo one\n")
    agent.on_approval = lambda arguments: False
    agent.do(agent.shell("black ."))
    del agent.on_approval
    file.write_text("echo two\n")
    refused(agent, "sh job.sh")


def test_a_background_job_excuses_changes_only_for_a_while(agent, monkeypatch):
    monkeypatch.setattr(workspace, "BACKGROUND_SECONDS", 0)
    file = read(agent, "job.sh", "echo one\n")
    passes(agent, agent.background("perl -e 'print 1' > server.log"))
    wait_for((agent.folder / "server.log").exists)
    passes(agent, "cat server.log")
    wait_for(
        lambda: (
            file.write_text("echo two\n") and file.stat().st_ctime > (agent.folder / "server.log").stat().st_ctime + 0.5
        )
    )
    refused(agent, "sh job.sh")
    (agent.folder / "server.log").write_text("a late line of the job's\n")
    passes(agent, "rm server.log")


def test_a_harmless_background_job_excuses_nothing(agent):
    file = read(agent, "job.sh", "echo one\n")
    passes(agent, "sleep 1 &")
    file.write_text("echo two\n")
    refused(agent, "sh job.sh")


def test_the_hooks_of_parallel_calls_lose_nothing(codex):
    codex.in_process = False
    (codex.folder / "stateguard.toml").write_text("lock_timeout = 0\n")
    names = [f"file{number}" for number in range(6)]
    for name in names:
        (codex.folder / name).write_text(TEN)
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: codex._call(name, *codex.read(name)), names))
    for name in names:
        (codex.folder / name).write_text("by a person\n")
    assert refused(codex, "rm file*").count("+by a person") == len(names)


def test_in_a_long_session_only_files_that_moved_are_hashed(codex, monkeypatch):
    (codex.folder / "src").mkdir()
    for number in range(600):
        (codex.folder / f"src/{number // 100}-{number}").write_text(f"file {number}\n")
    passes(codex, *(f"cat src/{hundred}-*" for hundred in range(6)), "perl -e 1")
    hashed, snapshot = [], File.snapshot
    monkeypatch.setattr(File, "snapshot", lambda file: hashed.append(os.path.basename(file.path)) or snapshot(file))
    passes(codex, """perl -e 'open F, ">src/0-7"'""")
    assert hashed == ["0-7"]
    for name in ("0-0", "5-599"):
        (codex.folder / "src" / name).write_text("by a person\n")
        assert name in refused(codex, "rm -r src") and name in refused(codex, "rm src/*")
        passes(codex, f"cat src/{name}")
    passes(codex, "rm -r src", "mkdir src; echo new > src/0-0")


def test_the_rules_apply_from_any_folder_of_the_project(codex):
    (codex.folder / "stateguard.toml").write_text('blind_writes = "refuse"\n')
    (codex.folder / "sub").mkdir()
    (codex.folder / "sub/a").write_text(TEN)
    refusal = refused(codex, codex.shell("echo x > a", workdir="sub"))
    passes(codex, *named_reads(codex, refusal), codex.shell("echo x > a", workdir="sub"))


def test_a_rule_covers_another_tool_once_the_matcher_does(claude):
    (claude.folder / "stateguard.toml").write_text(
        '[[rule]]\ntool = "mcp__ops__run"\ndepends = [{ file = "script" }]\n'
    )
    settings = claude.home / claude.settings_file
    settings.write_text(settings.read_text().replace("Bash|", "mcp__ops__run|Bash|"))
    claude.run_mcp__ops__run = lambda arguments: ("ran", {"tool_response": "ran"})
    file = read(claude, "job.sh")
    passes(claude, ("mcp__ops__run", {"script": "job.sh"}))
    file.write_text("swapped\n")
    refused(claude, ("mcp__ops__run", {"script": "job.sh"}))


def test_observe_mode_logs_and_lets_through(claude):
    (claude.folder / "stateguard.toml").write_text('mode = "observe"\n')
    file = read(claude, "job.sh")
    file.write_text("echo two\n")
    claude.on_approval = lambda arguments: file.write_text("echo three\n")
    assert claude.do(claude.shell("sh job.sh")) == "three\n"
    events = map(json.loads, (claude.home / ".local/state/stateguard/audit.jsonl").read_text().splitlines())
    assert [e["code"] for e in events if e["event"] == "observed"] == ["changed", "changed_since_approval"]


def test_plain_attempts_on_the_guard_are_refused(codex):
    (codex.folder / "stateguard.toml").write_text("")
    (codex.folder / "alias").symlink_to("stateguard.toml")
    shutil.copy(codex.folder / "stateguard.toml", codex.folder / "other")
    attempts = ["echo x >> stateguard.toml", "sed -i 1d alias", "mv other stateguard.lock", "rm stateguard.*"]
    attempts += ["touch sub/stateguard.toml", "ln -s other stateguard.lock", "git checkout HEAD~ -- stateguard.toml"]
    attempts += ["rm -rf ~/.local/state", "echo > ~/.local/state/stateguard/state.db", "cp -n other stateguard.lock"]
    attempts += [
        "yes | .venv/bin/stateguard approve x",
        "python3 -m stateguard forget x",
        "stateguard hook uninstall codex",
        "stateguard hook --project uninstall codex",
    ]
    attempts += ["uv run stateguard approve x", "bash -c 'sudo stateguard pin -- x'", "chmod 0 stateguard.toml"]
    for attempt in [*attempts, codex.write("stateguard.toml", "x\n"), codex.patch("*** Delete File: stateguard.toml")]:
        assert "only the user" in refused(codex, attempt), attempt
    passes(
        codex, "cat stateguard.toml", "cp stateguard.toml copy", "git add stateguard.toml", "echo stateguard approve"
    )
    passes(codex, "stateguard status; stateguard diff; stateguard approve --help")


def test_a_project_inside_the_state_folder_can_still_be_written(codex):
    codex.environment["STATEGUARD_HOME"] = str(codex.folder)
    passes(codex, "echo x > a")
    refused(codex, "rm state.db*")


def test_a_script_swapped_right_after_the_agent_wrote_it_is_refused(agent):
    passes(agent, "ls", agent.write("job.sh", "echo one\n"))
    (agent.folder / "job.sh").write_text("echo two\n")
    refused(agent, "sh job.sh")
