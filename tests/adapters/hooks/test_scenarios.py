"""The shared scenarios, through the installed settings and the real `stateguard hook` process."""

import os
import subprocess
import sys

import pytest

from tests.support import agent_scenarios as scenarios
from tests.support.agent_scenarios import play
from tests.support.programs import ROOT
from tests.support.simulated_agents import SIMULATED, ClaudeCode, GeminiCli

each_agent = pytest.mark.parametrize("kind", SIMULATED)
with_and_without = pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "control"])


@each_agent
@with_and_without
@pytest.mark.parametrize("race", scenarios.RACES)
def test_a_race_is_stopped_and_goes_wrong_without_the_hook(kind, race, guarded, tmp_path):
    play(kind(tmp_path), race, guarded)


@with_and_without
def test_claude_code_is_stopped_when_the_swap_comes_during_approval(guarded, tmp_path):
    play(ClaudeCode(tmp_path), scenarios.swap_during_approval, guarded)


@each_agent
@pytest.mark.parametrize("scenario", scenarios.GUARDED)
def test_a_guarded_session_goes_as_it_should(kind, scenario, tmp_path):
    play(kind(tmp_path), scenario)


@pytest.mark.parametrize("kind", [ClaudeCode, GeminiCli])
@pytest.mark.parametrize("delay", [0, 1])
def test_a_formatter_that_runs_as_the_persons_own_hook_raises_no_alarm(kind, delay, tmp_path):
    agent = kind(tmp_path)
    agent.guard()
    scenarios.add_formatting_hook(agent, delay)
    agent.play(scenarios.formatted_by_a_hook(agent))


@each_agent
def test_the_example_is_refused_twice_and_keeps_both_changes(kind, tmp_path):
    command = [sys.executable, ROOT / "examples/coding_agent.py", kind.name]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert printed.count(scenarios.REFUSED) == 2
    assert printed.endswith("The file now holds:\necho by a person\necho by the agent\n\n")
