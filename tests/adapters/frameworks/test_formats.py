"""The presets, the diffs of `apply_patch`, and the record of model replies."""

import json
from pathlib import Path

import pytest
from agents import apply_diff
from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard import Misuse, Unverifiable
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.frameworks import lineage
from stateguard_adapters.frameworks.agent_tool import preset
from stateguard_adapters.frameworks.history import ModelCall, turn_of
from stateguard_adapters.openai_agents.patches import hunks

FIXTURE = Path(__file__).parents[2] / "fixtures/formats/replies-v1.json"
CALL = ModelCall("call_0", "read_file", '{"path": "notes.md"}')


@pytest.mark.parametrize("name", ["deepagents", "langchain-anthropic", "pydantic-ai-harness"])
def test_a_preset_is_valid(name):
    assert Rules.parse(Path(preset(name).path).read_text()).data == preset(name).data


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(" -+"), min_size=1, max_size=8).filter(lambda marks: set(marks) - {"+"}))
def test_a_hunk_as_an_edit_does_what_the_sdk_does(marks):
    lines = [f"{mark}<{number}>" for number, mark in enumerate(marks)]
    edited = text = "first\n" + "".join(f"{line[1:]}\n" for line in lines if line[0] != "+") + "last\n"
    diff = "\n".join(["@@", *lines, ""])
    for edit in hunks(diff):
        edited = edited.replace(edit.old, edit.new)
    assert edited == apply_diff(text, diff)


def stored(**changes):
    guard, fixture = ToolGuard(), json.loads(FIXTURE.read_text())
    guard.referee.store.put(fixture["space"], {fixture["key"]: json.dumps(fixture["row"] | changes).encode()}, 600)
    return guard


def test_version_1_of_the_record_of_replies_opens():
    assert lineage.find(stored(), [CALL]) == ("openai-agents/0123456789abcdef", turn_of([CALL]))


def test_a_newer_record_of_replies_is_refused():
    with pytest.raises(Misuse, match="upgrade stateguard"):
        lineage.find(stored(version=2), [CALL])


def test_a_store_that_is_down_ends_the_run_unless_the_guard_only_observes(monkeypatch):
    def down(*_):
        raise Unverifiable("the store is down")

    enforcing, observing = ToolGuard(), ToolGuard(mode="observe")
    for guard in (enforcing, observing):
        monkeypatch.setattr(type(guard.referee.store), "get", down)
        monkeypatch.setattr(type(guard.referee.store), "put", down)
    with pytest.raises(Unverifiable, match="down"):
        lineage.record(enforcing, "scope", [CALL])
    lineage.record(observing, "scope", [CALL])
    assert lineage.find(observing, [CALL]) is None
