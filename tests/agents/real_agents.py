"""The real Claude Code, Codex and Gemini CLI. Only `make test-agents` collects this file."""

import json

import pytest

from tests.support import agent_scenarios as scenarios
from tests.support.agent_scenarios import is_refused, passes, play
from tests.support.coding_agents import HUNKS, TWINS
from tests.support.real_agents import ClaudeCode, Codex, GeminiCli

each_agent = pytest.mark.parametrize("kind", [ClaudeCode, Codex, GeminiCli])
with_and_without = pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "control"])


@each_agent
@with_and_without
@pytest.mark.parametrize("race", scenarios.RACES)
def test_a_real_agent_is_stopped_in_a_race_that_it_loses_unguarded(kind, race, guarded, tmp_path):
    play(kind(tmp_path), race, guarded)


@with_and_without
def test_the_real_claude_code_is_stopped_when_the_swap_comes_during_its_prompt(guarded, tmp_path):
    play(ClaudeCode(tmp_path), scenarios.swap_during_approval, guarded)


@each_agent
@pytest.mark.parametrize("scenario", scenarios.GUARDED)
def test_a_real_session_goes_as_it_should(kind, scenario, tmp_path):
    play(kind(tmp_path), scenario)


def test_claude_codes_own_prompts_and_rules_see_the_command_unchanged(tmp_path):
    agent, asked = ClaudeCode(tmp_path), []
    agent.on_approval = lambda arguments: asked.append(arguments["command"])
    (agent.home / ".claude").mkdir()
    rules = {"permissions": {"deny": ["Bash(rm *)"], "allow": ["Bash(touch *)"]}}
    (agent.home / ".claude/settings.json").write_text(json.dumps(rules))
    (agent.folder / "job.sh").write_text("echo ran\n")

    def session(agent):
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

    play(Codex(tmp_path), session)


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

    play(Codex(tmp_path), session)
