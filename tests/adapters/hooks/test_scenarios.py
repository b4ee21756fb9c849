"""The shared scenarios, through the installed settings and the real `stateguard hook` process."""

import pytest

from tests.support import agent_scenarios as scenarios
from tests.support.simulated_agents import SIMULATED, ClaudeCode

each_agent = pytest.mark.parametrize("kind", SIMULATED)
with_and_without = pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "control"])


def play(agent, scenario, guarded=True):
    if guarded:
        agent.guard()
    agent.play(scenario(agent))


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
