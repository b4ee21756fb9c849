"""The real coding agents. Only `make test-agents` collects this file."""

import json
import os
import re
import subprocess
import time

import pytest

from stateguard_adapters.hooks.installing.command import command_line
from tests.support import agent_scenarios as scenarios
from tests.support.agent_scenarios import is_refused, passes, play
from tests.support.coding_agents import HUNKS, TWINS
from tests.support.programs import STATEGUARD, TOOLS, program, stateguard
from tests.support.real_agents import (
    DEFAULTS,
    VARIANTS,
    ClaudeCode,
    Codex,
    CodexInAFrontEnd,
    CodexWithoutCells,
    Copilot,
    GeminiCli,
    OpenCode,
    Pi,
)

each_agent = pytest.mark.parametrize("kind", DEFAULTS + VARIANTS)
with_and_without = pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "control"])


@each_agent
@with_and_without
def test_a_real_agent_is_stopped_in_the_races_that_it_loses_unguarded(kind, guarded, tmp_path):
    play(kind(tmp_path), scenarios.in_sequence(scenarios.RACES), guarded)


@with_and_without
def test_the_real_claude_code_is_stopped_when_the_swap_comes_during_its_prompt(guarded, tmp_path):
    play(ClaudeCode(tmp_path), scenarios.swap_during_approval, guarded)


@each_agent
def test_a_real_session_goes_as_it_should(kind, tmp_path):
    play(kind(tmp_path), scenarios.in_sequence(scenarios.GUARDED))


def test_claude_codes_own_prompts_and_rules_see_the_command_unchanged(tmp_path):
    agent, asked = ClaudeCode(tmp_path), []
    agent.on_approval = lambda arguments: asked.append(arguments["command"])
    (agent.home / ".claude").mkdir()
    rules = {"permissions": {"deny": ["Bash(rm *)"], "allow": ["Bash(touch *)"]}}
    (agent.home / ".claude/settings.json").write_text(json.dumps(rules))
    (agent.folder / "job.sh").write_text("echo ran\n")

    def session(agent):
        yield agent.read("job.sh")
        assert "denied" in (yield agent.shell("rm job.sh"))
        yield agent.shell("touch allowed")
        assert "ran" in (yield agent.shell("sh job.sh"))

    play(agent, session)
    assert asked == ["sh job.sh"]
    assert (agent.folder / "job.sh").exists() and (agent.folder / "allowed").exists()


def test_claude_code_is_guarded_from_a_project_whose_path_has_a_space(tmp_path):
    (tmp_path / "my work").mkdir()
    agent = ClaudeCode(tmp_path / "my work")
    agent.guard("--project")
    agent.play(scenarios.swap_during_approval(agent))


def test_a_command_with_quotes_and_pipes_is_recognised_after_its_approval(tmp_path):
    def session(agent):
        for number, command in enumerate(
            [
                """sh job.sh 'it'"'"'s' "a \\"b\\" $HOME" é | tail -n 1 > out""",
                "sh job.sh <<'END'\n\tinput!\nEND",
                "# a comment\nsh job.sh 2>&1 \\\n  | cat # another\n",
                "sh job.sh 2>nul; sh job.sh < /dev/null && true",
            ]
        ):
            yield agent.shell(f"echo true > job.sh # {number}")
            agent.on_approval = lambda arguments: (agent.folder / "job.sh").write_text("touch ran\n")
            assert "since approval" in (yield agent.shell(command)), command
            del agent.on_approval
            yield agent.read("job.sh")

    play(ClaudeCode(tmp_path), session)


def test_a_patch_that_codex_sends_through_its_shell_is_guarded(tmp_path):
    def session(agent):
        file = agent.folder / "sub/a.txt"
        file.parent.mkdir()
        command = "cd sub && apply_patch <<'END'\n" + agent.write("a.txt", "agent\n")[1] + "END"
        yield from passes(agent.shell(command))
        yield from passes(agent.write("sub/a.txt", "again\n"))
        file.write_text("person\n")
        yield from is_refused(agent.shell(command))
        assert file.read_text() == "person\n"

    play(CodexWithoutCells(tmp_path), session)


@pytest.mark.parametrize("kind", [ClaudeCode, GeminiCli])
@pytest.mark.parametrize("delay", [0, 1])
def test_a_formatter_that_runs_as_the_persons_own_hook_raises_no_alarm(kind, delay, tmp_path):
    agent = kind(tmp_path)
    agent.guard()
    scenarios.add_formatting_hook(agent, delay)
    agent.play(scenarios.formatted_by_a_hook(agent))


def test_edits_that_claude_code_does_not_take_literally_are_its_own(tmp_path):
    def session(agent):
        file = agent.folder / "a.txt"
        for old, new, result in [
            ("drop", "", "\u201chi\u201d\nend\n"),
            ('"hi"', '"ho"', "\u201cho\u201d\ndrop\nend\n"),
        ]:
            file.write_text("\u201chi\u201d\ndrop\nend\n")
            yield agent.shell("cat a.txt")
            yield agent.read("a.txt")
            yield from passes(agent.edit("a.txt", old, new))
            assert file.read_text() == result
            yield from passes(agent.write("a.txt", "new\n"))

    play(ClaudeCode(tmp_path), session)


def test_codex_places_hunks_where_the_hook_expects_them(tmp_path):
    def session(agent):
        for hunks, result in HUNKS.items():
            yield from passes(agent.write("a.py", TWINS))
            yield from passes(agent.patch("*** Update File: a.py", hunks))
            assert (agent.folder / "a.py").read_text() == result
        yield from passes(agent.write("a.py", "new\n"))

    play(CodexWithoutCells(tmp_path), session)


def problem(agent):
    done = stateguard("status", "--json", env=agent.environment, cwd=agent.folder)
    (hook,) = json.loads(done.stdout)["hooks"]
    return hook["problem"]


def one_read(agent):
    (agent.folder / "a.txt").write_text("text\n")
    assert "text" in (yield agent.read("a.txt"))


@pytest.mark.parametrize("kind", [CodexInAFrontEnd if kind is Codex else kind for kind in DEFAULTS])
def test_a_loss_in_a_failed_command_is_told_to_the_model_and_the_person(kind, tmp_path):
    play(agent := kind(tmp_path), scenarios.loss_in_a_failed_command)
    assert re.search("stateguard restore", json.dumps(agent.request)), "the model was not told"
    assert "To bring it back, run" in agent.told(), agent.told()
    assert stateguard("restore", "lost.txt", "--yes", env=agent.environment, cwd=agent.folder).returncode == 0
    assert (agent.folder / "lost.txt").read_text() == "first\nby a person\n"


@pytest.mark.parametrize("kind", DEFAULTS)
def test_status_notices_a_session_that_did_not_run_the_hook(kind, tmp_path):
    agent = kind(tmp_path)
    agent.play(one_read(agent))
    agent.guard()
    if kind is Codex:
        agent.trust_hooks()
    assert problem(agent) is None
    (mark,) = agent.home.rglob("hook-runs/*")
    os.utime(mark, (time.time() - 3600,) * 2)  # as if it had been installed before that session
    assert "not firing" in problem(agent)


def test_status_agrees_with_codex_on_whether_the_hook_is_trusted(tmp_path):
    agent = Codex(tmp_path)
    agent.guard()
    agent.options, agent.guarded = (), False
    assert "does not trust" in problem(agent)
    agent.play(scenarios.swapped_script(agent))
    agent.trust_hooks()
    (agent.folder / "ran").unlink()
    agent.guarded = True
    agent.play(scenarios.swapped_script(agent))
    assert problem(agent) is None


def test_a_cell_clears_a_refusal_only_with_what_it_prints(tmp_path):
    def session(agent):
        file = agent.folder / "a.txt"
        file.write_text("one\n")
        yield agent.read("a.txt")
        file.write_text('one\nby "a"\tperson\n')
        (agent.folder / "long.txt").write_text("filler\n" * 5000)
        read, long = (f'await tools.exec_command({{cmd: "cat {name}"}})' for name in ("a.txt", "long.txt"))
        for code in (read, f"text([{long}, {read}, {long}].map(result => result.output).join(''))"):
            assert "person" not in (yield "exec", code)
            yield from is_refused(agent.write("a.txt", "new\n"))
        yield from is_refused(("exec", f"text({read}); " + agent.write("a.txt", "new\n")[1]))
        yield from passes(agent.write("a.txt", "new\n"))
        assert file.read_text() == "new\n"

    play(Codex(tmp_path), session)


@pytest.mark.parametrize("kind", [Codex, CodexWithoutCells, OpenCode])
def test_a_command_is_checked_in_the_folder_that_it_names(kind, tmp_path):
    def session(agent):
        (agent.folder / "sub").mkdir()
        (file := agent.folder / "sub/a.txt").write_text("one\n")
        yield agent.read("sub/a.txt")
        file.write_text("two\n")
        yield from is_refused(agent.shell("rm a.txt", workdir="sub"))
        assert file.exists()

    play(kind(tmp_path), session)


@with_and_without
@pytest.mark.parametrize(
    ("kind", "spellings"),
    [(GeminiCli, ["@sub/a b.txt", "@/sub/a b.txt", "sub/a%20b.txt"]), (Pi, ["~/../project/sub/a b.txt", "URL"])],
)
def test_another_spelling_of_a_path_is_the_same_file(kind, spellings, guarded, tmp_path):
    def session(agent):
        (agent.folder / "sub").mkdir()
        (file := agent.folder / "sub/a b.txt").write_text("one\n")
        yield agent.read("sub/a b.txt")
        calls = [agent.write(file.as_uri() if name == "URL" else name, "agent\n") for name in spellings]
        for call in calls + [agent.edit("a b.txt", "person", "agent")] * (kind is GeminiCli):
            file.write_text("person\n")
            assert (scenarios.REFUSED in (yield call)) == guarded, call
            assert file.read_text() == ("person\n" if guarded else "agent\n"), call

    play(kind(tmp_path), session, guarded)


def test_gemini_reads_the_hook_from_its_moved_home(tmp_path):
    agent = GeminiCli(tmp_path)
    (tmp_path / "empty").mkdir()
    agent.environment |= {"GEMINI_CLI_HOME": str(agent.home), "HOME": str(tmp_path / "empty")}
    play(agent, scenarios.swapped_script)


@pytest.mark.parametrize("kind", [Copilot, OpenCode, Pi])
def test_a_projects_hook_runs(kind, tmp_path):
    agent = kind(tmp_path)
    subprocess.run(["git", "init", "-q", agent.folder], check=True)
    agent.trust_project()
    agent.guard("--project")
    agent.play(scenarios.swapped_script(agent))


def test_copilot_is_not_stopped_by_a_projects_hook_for_claude_code(tmp_path):
    agent = Copilot(tmp_path)
    subprocess.run(["git", "init", "-q", agent.folder], check=True)
    agent.trust_project()
    stateguard("hook", "install", "claude-code", "--project", env=agent.environment, cwd=agent.folder)
    agent.play(one_read(agent))


@pytest.mark.parametrize("kind", [Copilot, OpenCode, Pi])
def test_an_edit_that_the_tool_does_not_take_literally_is_its_own(kind, tmp_path):
    def session(agent):
        for name, before in [("crlf", b"one\r\ntwo\r\n"), ("spaces", b"one  \ntwo\n")]:
            (agent.folder / name).write_bytes(before)
            yield agent.read(name)
            yield from passes(agent.edit(name, "one\ntwo", "uno\ndos"))
            assert "dos" in (agent.folder / name).read_text() or (kind, name) == (Copilot, "spaces")
            yield from passes(agent.write(name, "new\n"))

    play(kind(tmp_path), session)


def test_a_command_under_claude_codes_monitor_is_guarded_and_its_changes_are_its_own(tmp_path):
    def monitor(command):
        return "Monitor", {"command": command, "description": "watch", "timeout_ms": 60_000}

    def session(agent):
        (agent.folder / "format.sh").write_text(scenarios.FORMATTER)
        yield agent.write("app.sh", "echo one\n")
        (file := agent.folder / "app.sh").write_text("echo    padded\n")
        yield from is_refused(monitor("sh app.sh"))
        yield agent.read("app.sh")
        yield from passes(monitor("sh format.sh app.sh"))
        scenarios.wait_for(lambda: file.read_text() == "echo padded\n")
        assert "padded" in (yield from passes(agent.shell("sh app.sh")))

    play(ClaudeCode(tmp_path), session)


@pytest.mark.parametrize("powershell", [True, False], ids=["for PowerShell", "control"])
def test_powershell_runs_a_hook_whose_path_needs_quotes(powershell, tmp_path):
    (tmp_path / "O'Neil $x").mkdir()
    (link := tmp_path / "O'Neil $x/stateguard").symlink_to(STATEGUARD)
    line = command_line([str(link), "hook", "gemini"], powershell=powershell)
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "stateguard approve files"}}
    payload = json.dumps({"hook_event_name": "BeforeTool", "session_id": "s", "cwd": str(tmp_path), **call})
    shell = [program(TOOLS / "agent-runtimes/bin/pwsh"), "-NoProfile", "-Command", line]
    variables = os.environ | {"DOTNET_ROOT": str(TOOLS / "agent-runtimes/lib/dotnet"), "HOME": str(tmp_path)}
    done = subprocess.run(shell, input=payload, env=variables, capture_output=True, text=True)
    assert ('"deny"' in done.stdout) == powershell, done.stderr
