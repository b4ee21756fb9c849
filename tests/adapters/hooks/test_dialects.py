"""Which files each agent's calls mean. tests/agents holds the same spellings against the real agents."""

import pytest

from stateguard_adapters.hooks.agents import agent_named


@pytest.fixture
def event(tmp_path):
    def make(agent, tool, arguments, phase="before", **fields):
        name = next(name for name, each in agent_named(agent).phases.items() if each == phase)
        payload = {"hook_event_name": name, "session_id": "s", "cwd": str(tmp_path), "tool_use_id": "call"}
        return agent_named(agent)(payload | {"tool_name": tool, "tool_input": arguments, **fields})

    return make


@pytest.mark.parametrize(
    ("tool", "given", "meant"),
    [
        ("write_file", "@sub/a b.txt", "sub/a b.txt"),
        ("write_file", "@/sub/new.txt", "sub/new.txt"),
        ("write_file", "@types/new.txt", "@types/new.txt"),
        ("read_file", "sub/a%20b.txt", "sub/a b.txt"),
        ("read_file", "a%20b 100%.txt", "a%20b 100%.txt"),
        ("read_file", "%ff.txt", "%ff.txt"),
        ("replace", "a b.txt", "sub/a b.txt"),
        ("replace", "twice.txt", "twice.txt"),
        ("write_file", "a b.txt", "a b.txt"),
    ],
)
def test_geminis_paths(tool, given, meant, event, tmp_path):
    for name in ("sub/a b.txt", "sub/twice.txt", "@types/twice.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (access,) = event("gemini", tool, {"file_path": given, "content": ""}).plan(()).accesses
    assert access.path == str(tmp_path / meant)


@pytest.mark.parametrize(
    ("given", "meant"), [("~/a", "/home/p/a"), ("file:///x/a%20b", "/x/a b"), ("/x/a%20b", "/x/a%20b")]
)
def test_pis_paths(given, meant, event, monkeypatch):
    monkeypatch.setenv("HOME", "/home/p")
    assert event("pi", "read", {"path": given}).plan(()).accesses[0].path == meant


def test_claude_codes_monitor_is_a_command_in_the_background_unless_it_listens_to_a_socket(event, tmp_path):
    monitor = event("claude-code", "Monitor", {"command": "sh watch.sh"}, "after")
    plan = monitor.plan(())
    assert plan.opaque and monitor.in_background and str(tmp_path / "watch.sh") in [a.path for a in plan.accesses]
    assert not event("claude-code", "Monitor", {"ws": {"url": "ws://127.0.0.1"}}).plan(()).opaque


@pytest.mark.parametrize(("lines", "cut"), [([3, 5], (2, 5)), ([3, -1], (2, None)), ([], (0, None))])
def test_copilots_ranges(lines, cut, event):
    assert event("copilot", "Read", {"path": "a", "view_range": lines}).plan(()).accesses[0].cuts == [cut]


@pytest.mark.parametrize(
    ("text", "is_running"),
    [("<command started in background with shellId: 3>", True), ("x\n<shellId: 0 completed with exit code 3>", False)],
)
def test_copilots_background_commands(text, is_running, event):
    result = {"text_result_for_llm": text}
    assert event("copilot", "Bash", {"command": "x"}, "after", tool_result=result).in_background == is_running


@pytest.mark.parametrize(
    ("command", "effect"), [("view", "read"), ("create", "replace"), ("insert", "update"), ("str_replace", "edit")]
)
def test_copilots_one_editor_is_taken_for_what_it_is_asked_to_do(command, effect):
    arguments = {"command": command, "path": "a", "file_text": "", "old_str": "a", "new_str": "b"}
    payload = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/p", "tool_name": "Edit"}
    assert [
        access.effect for access in agent_named("copilot")(payload | {"tool_input": arguments}).plan(()).accesses
    ] == [effect]
