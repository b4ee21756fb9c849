"""Cursor, with the payloads that the source of its SDK builds. The program itself is not run."""

import json

import pytest

from stateguard_adapters.hooks.installing.settings import install, installed, uninstall
from tests.support.programs import stateguard
from tests.support.repositories import LOST


class Cursor:
    def __init__(self, folder):
        self.folder, self.calls = folder, 0

    def hook(self, event, **fields):
        common = {"conversation_id": "c", "generation_id": "g", "cursor_version": "3.1", "tool_use_id": str(self.calls)}
        payload = {**common, "workspace_roots": [str(self.folder)], "hook_event_name": event, **fields}
        done = stateguard("hook", "cursor", input="\ufeff" + json.dumps(payload))
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    def call(self, tool, arguments, run):
        self.calls += 1
        call = {"tool_name": tool, "tool_input": arguments, **({"cwd": ""} if tool == "Shell" else {})}
        if answer := self.hook("preToolUse", **call):
            assert answer["permission"] == "deny" and answer["user_message"] == answer["agent_message"]
            assert self.hook("postToolUseFailure", **call, error_message="", failure_type="permission_denied") == {}
            return answer["user_message"]
        return self.hook("postToolUse", **call, tool_output=json.dumps(run())).get("additional_context", "")

    def read(self, file):
        def run():
            assert self.hook("beforeReadFile", file_path=str(file), content=file.read_text(), attachments=[]) == {}
            return {"file_path": str(file), "content_length": 1}

        return self.call("Read", {"file_path": str(file)}, run)

    def write(self, file, text):
        return self.call("Write", {"file_path": str(file), "content": text}, lambda: {"size": file.write_text(text)})


@pytest.fixture
def cursor(tmp_path):
    (tmp_path / "plan.md").write_text("one\n")
    return Cursor(tmp_path)


def test_a_stale_write_or_deletion_is_refused_until_the_file_is_read_again(cursor, tmp_path):
    file = tmp_path / "plan.md"
    cursor.read(file)
    file.write_text("one\nby a person\n")
    assert "+by a person" in cursor.write(file, "one\ntwo\n")
    assert "+by a person" in cursor.call("Delete", {"file_path": str(file)}, file.unlink)
    assert "+by a person" in cursor.call("Shell", {"command": "rm plan.md", "cwd": ""}, file.unlink)
    assert cursor.read(file) == cursor.write(file, "one\nby a person\ntwo\n") == "" and "two" in file.read_text()


def test_a_commands_output_is_a_read_and_a_loss_is_told(cursor, tmp_path):
    file = tmp_path / "plan.md"
    assert "you have not seen" in cursor.write(file, "x\n")
    cursor.call("Shell", {"command": "cat plan.md", "cwd": str(tmp_path)}, lambda: {"output": "one\n", "exitCode": 0})
    assert cursor.write(file, "one\ntwo\n") == ""
    assert LOST in cursor.call("Shell", {"command": "./tidy", "cwd": ""}, lambda: file.unlink() or {"output": ""})


@pytest.mark.parametrize("before", [None, '{"version": 1, "hooks": {"preToolUse": [{"command": "mine"}]}}\n'])
def test_it_is_installed_in_cursors_own_format_and_removed_without_a_trace(tmp_path, before):
    settings = tmp_path / "hooks.json"
    if before:
        settings.write_text(before)
    assert install("cursor", str(settings)) and not install("cursor", str(settings))
    data = json.loads(settings.read_text())
    assert data["version"] == 1 and len(data["hooks"]) == 4 and [hook.problem for hook in installed()] == [None]
    assert all(entries[-1]["command"].endswith("stateguard hook cursor") for entries in data["hooks"].values())
    assert uninstall("cursor", str(settings)) and (settings.read_text() if settings.exists() else None) == before
