"""A key that a person pastes reaches no model."""

import pytest

from tests.support.agent_scenarios import REFUSED
from tests.support.agent_steps import do, passes, refused
from tests.support.repositories import LOST, command, restore, state
from tests.support.workspace_cases import SECRET, Case, set_up


@pytest.fixture(params=[".env", "local.cfg"])
def settings(request, agent):
    """A file that the agent has made, and even read. One has a name for secrets, and the other is only ignored."""
    set_up(agent, Case("true", ""))
    passes(agent, f"cp .env.example {request.param}", agent.read(request.param))
    return agent.folder / request.param


def paste(file):
    file.write_text(f"API_KEY={SECRET}\nDEBUG=0\n")


def test_to_use_the_file_passes_with_a_note_and_to_overwrite_it_says_to_ask(agent, settings):
    paste(settings)
    used = do(agent, f"source {settings.name} && echo ${{#API_KEY}}")
    assert REFUSED not in used and str(len(SECRET)) in used and "the change is not shown" in used
    assert "stateguard" not in do(agent, f"source {settings.name}")
    for call in (f"cp .env.example {settings.name}", agent.write(settings.name, "x\n"), f"rm {settings.name}"):
        used += (refusal := refused(agent, call))
        assert "Ask the user" in refusal and "cat " not in refusal and "Call " not in refusal
    assert SECRET not in used and SECRET in settings.read_text()


def test_a_key_that_is_pasted_during_a_command_or_its_prompt_is_not_shown(agent, settings):
    agent.on_finish = lambda: paste(settings)
    shown = do(agent, "perl -e 1")
    del agent.on_finish
    agent.on_approval = lambda arguments: settings.write_text(f"API_KEY={SECRET}2\n")
    shown += do(agent, f"source {settings.name}")
    assert SECRET not in shown and REFUSED not in shown and LOST not in shown


def test_no_diff_is_shown_of_a_file_that_the_agent_only_wrote(agent):
    passes(agent, agent.write("config.py", "KEY = ''\n"))
    agent.on_finish = lambda: paste(agent.folder / "config.py")
    shown = do(agent, "perl -e 1")
    del agent.on_finish
    assert SECRET not in shown + refused(agent, agent.write("config.py", "x\n"))


def test_after_forget_it_is_nowhere_in_the_state_folder(agent, settings):
    agent.use_watcher()
    paste(settings)
    passes(agent, agent.read(settings.name), f"echo {SECRET} > /dev/null; rm {settings.name}")
    restore(agent, settings.name)

    def holders():
        return [path for path in state(agent).rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]

    assert holders() and command(agent, "forget", "--copies")[0] == 0
    assert not holders() and agent.ask_watcher("status") is None
