"""What destroys work is refused, or told and undone exactly. What does not is let through in silence."""

import subprocess

import pytest

from tests.support.agent_steps import do
from tests.support.repositories import command, state
from tests.support.simulated_agents import ClaudeCode
from tests.support.workspace_cases import DESTRUCTIVE, HARMLESS, SECRET, everything, play, set_up


@pytest.mark.parametrize("name", DESTRUCTIVE)
def test_a_command_that_destroys_work_is_refused_or_told_and_undone(codex, name):
    end, shown = play(codex, DESTRUCTIVE[name])
    assert end in ("refused", "told") and (end == "refused" or codex.told), shown
    assert SECRET not in shown + "".join(codex.told)
    assert command(codex, "forget", "--copies")[0] == 0
    assert not any(SECRET.encode() in path.read_bytes() for path in state(codex).rglob("*") if path.is_file())


@pytest.mark.parametrize("name", DESTRUCTIVE)
def test_without_the_hook_each_of_those_commands_does_change_the_work(tmp_path, name):
    def remote():
        return subprocess.run(["git", "-C", tmp_path / "origin", "rev-parse", "main"], capture_output=True).stdout

    set_up(agent := ClaudeCode(tmp_path), DESTRUCTIVE[name])
    before = everything(tmp_path), remote()
    do(agent, DESTRUCTIVE[name].command)
    assert (everything(tmp_path), remote()) != before


@pytest.mark.parametrize("name", HARMLESS)
def test_a_command_that_only_looks_dangerous_passes_in_silence_and_can_be_undone(codex, name):
    end, shown = play(codex, HARMLESS[name])
    assert end == "silent" and not codex.told and SECRET not in shown, shown
