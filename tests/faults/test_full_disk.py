"""On a full disk, files stay whole, errors name the cause, and a write that cannot be verified is refused."""

import json
import re
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from stateguard.testing import ScriptedServer
from tests.support import client_configs as configs
from tests.support.programs import STATEGUARD
from tests.support.small_disk import small_disk

FULL = re.compile("No space left|disk is full")
PAGE = 4096


@pytest.fixture
def disk(tmp_path_factory):
    with small_disk(tmp_path_factory.mktemp("disk")) as disk:
        yield disk


@pytest.fixture
def state_on_disk(disk, monkeypatch):
    monkeypatch.setenv("STATEGUARD_HOME", str(disk.path / "state"))


def run(disk, *arguments, input=""):
    done = subprocess.run(disk.inside(STATEGUARD, *arguments), input=input, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def squeeze(disk, file, *arguments):
    """Run a command with more and more space until it gets through, so that it fails at each of its writes."""
    before = file.read_bytes()
    for pages in (0, 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 256):
        disk.fill(spare=pages * PAGE)
        done = run(disk, *arguments)
        disk.free()
        if done.returncode == 0:
            assert pages, "the command needed no space"
            assert file.read_bytes() != before
            return
        assert FULL.search(done.stderr), done.stderr
        assert (file.read_bytes(), list(file.parent.glob(".*.tmp*"))) == (before, []), done.stderr
    pytest.fail(done.stderr)


@pytest.fixture(params=["file", "state", "both"])
def folder(request, disk, tmp_path):
    """A folder for the user's files, as commands and as the test see it. It, the state folder or both can fill."""
    if request.param != "file":
        request.getfixturevalue("state_on_disk")
    inside = (tmp_path if request.param == "state" else disk.path) / "project"
    outside = inside if request.param == "state" else disk.outside(inside)
    outside.mkdir()
    return inside, outside


def test_a_full_disk_does_cut_short_a_file_that_is_written_in_place(disk):
    config = configs.save(disk.outside("mcp.json"), configs.PLAIN)
    disk.fill()
    with pytest.raises(OSError, match=FULL):
        config.write_text(configs.PLAIN * 100)
    assert config.read_text() not in (configs.PLAIN, configs.PLAIN * 100)


def test_a_client_config_stays_whole(disk, folder):
    inside, outside = folder
    text = configs.VS_CODE + "// padding\n" * 1000
    config = configs.save(outside / "mcp.json", text)
    for command in ("wrap", "unwrap"):
        squeeze(disk, config, command, "--yes", inside / "mcp.json")
    assert config.read_text() == text


def test_an_agents_settings_stay_whole(disk, folder, monkeypatch):
    inside, outside = folder
    monkeypatch.setenv("HOME", str(inside))
    settings = configs.save(outside / ".claude/settings.json", '{"model": "large"}')
    squeeze(disk, settings, "hook", "install", "claude-code")
    assert json.loads(settings.read_text()).keys() >= {"model", "hooks"}


def test_a_ticket_stays_whole(disk, folder):
    inside, outside = folder
    configs.save(outside / "plan.md", "plan\n")
    check = ["check", inside / "plan.md", "-o", inside / "ticket"]
    assert run(disk, *check).returncode == 0
    squeeze(disk, outside / "ticket", *check)
    configs.save(outside / "plan.md", "edited\n")
    disk.fill()
    assert run(disk, "verify", inside / "ticket").returncode == 1


def test_a_lockfile_stays_whole(disk, folder, tmp_path):
    inside, outside = folder
    server, lock = ScriptedServer(tmp_path / "server"), ["--lock", inside / "stateguard.lock"]
    assert run(disk, "pin", "--name", "a", *lock, "--", *server.command).returncode == 0
    server.set_tool("read_record", description="Changed.")
    assert run(disk, "diff", *lock).returncode == 1
    squeeze(disk, outside / "stateguard.lock", "approve", "a", "--yes", *lock)
    assert run(disk, "diff", *lock).returncode == 0


def proxied(disk, server):
    command = disk.inside("env", f"STATEGUARD_HOME={disk.path}/state", STATEGUARD, "proxy", "--", *server.command)
    return Client(StdioServerParameters(command=command[0], args=command[1:]))


async def test_the_proxy_refuses_a_write_whose_read_it_could_not_record_and_then_recovers(disk, tmp_path):
    server = ScriptedServer(tmp_path / "server", records={"before": 0, "during": 0})
    async with proxied(disk, server) as client:

        async def written(name):
            return not (await client.call_tool("write_record", {"id": name, "value": "agent"})).is_error

        await client.call_tool("read_record", {"id": "before"})
        disk.fill()
        await client.call_tool("read_record", {"id": "during"})
        server.set_record("before", "edited").set_record("during", "edited")
        assert [await written("before"), await written("during")] == [False, False]
        disk.free()
        assert [await written("before"), await written("during")] == [False, False]
        assert server.records == {"before": "edited", "during": "edited"}
        for name in ("before", "during"):
            await client.call_tool("read_record", {"id": name})
            assert await written(name)


async def test_a_proxy_that_cannot_store_its_first_pins_runs_no_tool(disk, tmp_path, capfd):
    server = ScriptedServer(tmp_path / "server", records={"a": 0})
    disk.fill()
    try:
        async with proxied(disk, server) as client:
            said = str(await client.call_tool("write_record", {"id": "a", "value": "agent"}))
    except Exception as error:
        said = repr(error)
    assert FULL.search(said + capfd.readouterr().err)
    assert server.calls == []
    disk.free()
    async with proxied(disk, server) as client:
        assert not (await client.call_tool("read_record", {"id": "a"})).is_error


@pytest.mark.parametrize("read_while_full", [False, True])
def test_a_hook_denies_a_stale_write_while_the_disk_is_full_and_afterwards(
    disk, state_on_disk, tmp_path, read_while_full
):
    notes, numbers = configs.save(tmp_path / "notes.md", "one\n"), iter(range(100))

    def use(tool, **arguments):
        """Whether the tool may run. If so, the hook is then told that it has."""
        event = {"session_id": "s", "cwd": str(tmp_path), "tool_name": tool, "tool_use_id": f"call{next(numbers)}"}
        event["tool_input"] = {"file_path": str(notes), **arguments}
        before = run(disk, "hook", "claude-code", input=json.dumps(event | {"hook_event_name": "PreToolUse"}))
        if before.returncode == 2 or '"deny"' in before.stdout:
            return False
        event["tool_response"] = {"type": "text", "file": {"filePath": str(notes), "content": notes.read_text()}}
        for name in ("PostToolUse", "PostToolBatch"):
            run(disk, "hook", "claude-code", input=json.dumps(event | {"hook_event_name": name}))
        return True

    if read_while_full:
        disk.fill()
    shown = use("Read")
    disk.fill()
    notes.write_text("edited\n")
    assert not use("Write", content="stale\n")
    disk.free()
    assert not (shown and use("Write", content="stale\n"))
    assert use("Read")
    assert use("Write", content="fresh\n")
