import pytest

from tests.support.simulated_agents import SIMULATED, ClaudeCode, Codex


@pytest.fixture
def guarded(tmp_path):
    """Makes a simulated agent with the hook installed."""

    def make(kind):
        agent = kind(tmp_path)
        agent.in_process = True
        agent.guard()
        return agent

    return make


@pytest.fixture(params=SIMULATED)
def agent(request, guarded):
    return guarded(request.param)


@pytest.fixture
def codex(guarded):
    return guarded(Codex)


@pytest.fixture
def claude(guarded):
    return guarded(ClaudeCode)
