import os
from unittest import mock

import pytest

from stateguard_adapters.hooks.installing.settings import install
from tests.support.simulated_agents import SIMULATED, ClaudeCode, Codex


@pytest.fixture
def guarded(tmp_path):
    """Makes a simulated agent with the hook installed."""

    def make(kind):
        agent = kind(tmp_path)
        agent.in_process = True
        with mock.patch.dict(os.environ, agent.environment, clear=True):
            agent.guarded = install(agent.name, str(agent.home / agent.settings_file))
        made.append(agent)
        return agent

    made = []
    yield make
    for agent in made:
        agent.ask_watcher("stop")


@pytest.fixture(params=SIMULATED)
def agent(request, guarded):
    return guarded(request.param)


@pytest.fixture
def codex(guarded):
    return guarded(Codex)


@pytest.fixture
def claude(guarded):
    return guarded(ClaudeCode)
