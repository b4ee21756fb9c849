"""Replay what the real agents sent to the hook in `agent_scenarios.RECORDED`, with the files as they were then."""

import json
from collections import namedtuple

import pytest

from stateguard_adapters.hooks.agents import agent_named, agent_names
from stateguard_adapters.hooks.answer import answer
from tests.support.programs import ROOT

RECORDINGS = {
    "ClaudeCode": "claude-code",
    "Codex": "codex",
    "CodexWithoutCells": "codex",
    "Copilot": "copilot",
    "CopilotWithPatches": "copilot",
    "GeminiCli": "gemini",
    "OpenCode": "opencode",
    "Pi": "pi",
}
Said = namedtuple("Said", "refusal model person")


def understood(agent, printed):
    """An answer as the agent takes it."""
    *progress, last = map(json.loads, printed.splitlines())
    if agent == "copilot":
        assert all(line["type"] == "progress" for line in progress)
        person = "".join(line["message"] for line in progress)
        inner = last
    else:
        assert not progress
        person, inner = last.get("systemMessage"), last.get("hookSpecificOutput", {})
    if agent == "gemini":
        refusal = last.get("decision") == "deny" and last["reason"]
    else:
        refusal = inner.get("permissionDecision") == "deny" and inner["permissionDecisionReason"]
    return Said(refusal, inner.get("additionalContext"), person)


@pytest.fixture
def replay(tmp_path, capsys, monkeypatch):
    for variable in ("CLAUDE_CODE_SHELL_PREFIX", *(kind.project_variable for kind in map(agent_named, agent_names()))):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "project").mkdir()

    def play(recording, agent=None, edit=lambda step: None):
        agent, answers = agent or RECORDINGS[recording], []
        for line in (ROOT / f"tests/fixtures/agents/{recording}.jsonl").read_text().splitlines():
            edit(step := json.loads(line.replace("/ROOT", str(tmp_path))))
            for name, text in step.get("files", {}).items():
                file = tmp_path / "project" / name
                file.unlink() if text is None else file.write_text(text)
            with (tmp_path / "transcript.jsonl").open("a") as transcript:
                for item in step.get("transcript", ()):
                    print(json.dumps({"payload": item}, separators=(",", ":")), file=transcript)
            status, printed = answer(agent, json.dumps(step["payload"]).encode()), capsys.readouterr()
            assert (status, printed.err) == (0, "")
            answers += [understood(agent, printed.out)] if printed.out else []
        return answers

    return play


@pytest.mark.parametrize("recording", RECORDINGS)
def test_the_three_races_are_refused_and_the_loss_is_told(recording, replay):
    answers = replay(recording)
    refusals = [said.refusal for said in answers if said.refusal]
    assert len(refusals) == 3
    for refusal, name in zip(refusals, ("notes.md", "job.sh", "plan.md"), strict=True):
        assert refusal.startswith("stateguard refused") and name in refusal and "could not be verified" not in refusal
    (loss,) = [said for said in answers if "lost.txt" in (said.person or "")]
    assert all("stateguard restore" in text and "lost.txt" in text for text in (loss.model, loss.person))


def test_a_read_that_a_cell_does_not_print_clears_no_refusal(replay):
    def silence(step):
        for item in step.get("transcript", ()):
            if "size: large" in json.dumps(item.get("output")) and "refused" not in json.dumps(item):
                item["output"] = "Script completed"

    assert sum("notes.md" in (said.refusal or "") for said in replay("Codex", edit=silence)) == 2


def test_a_read_that_a_cell_prints_as_json_clears_a_refusal(replay):
    def as_json(step):
        for item in step.get("transcript", ()):
            for part in item["output"] if isinstance(item.get("output"), list) else ():
                part["text"] = json.dumps({"exit_code": 0, "output": part["text"]}, separators=(",", ":"))

    assert sum(bool(said.refusal) for said in replay("Codex", edit=as_json)) == 3


def test_copilot_passes_through_the_hook_that_a_project_has_for_claude_code(replay, state_home):
    assert not any(map(any, replay("Copilot", agent="claude-code")))
    assert not (state_home / "hook-runs").exists()
