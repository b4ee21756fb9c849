"""The official client gets the same from the reference servers through the proxy as it does directly."""

import os
import subprocess

import pytest

from stateguard.adapter import AuditLog
from tests.support.mcp_wire import proxy_command
from tests.support.programs import program, reference_server, stateguard


def client_of(command, **options):
    from mcp import Client, StdioServerParameters

    return Client(StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ)), **options)


async def experience(command, calls, **options):
    async with client_of(command, **options) as client:
        tools = (await client.list_tools()).tools
        results = [await client.call_tool(tool, arguments) for tool, arguments in calls]
        assert not any(result.is_error for result in results)
        return client.protocol_version, client.instructions, tools, results


def alarms():
    return [event for event in AuditLog().events() if event["event"] == "refusal"]


@pytest.mark.parametrize("name", ["filesystem", "everything", "git"])
async def test_tools_and_results_are_the_same_as_directly(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (note := tmp_path / "note.txt").write_text("größer\n")
    if name == "git":
        subprocess.run([program("git"), "init", "--quiet"], check=True)
    arguments, calls = {
        "filesystem": (["."], [("read_text_file", {"path": str(note)}), ("list_directory", {"path": str(tmp_path)})]),
        "everything": ([], [("echo", {"message": "é"}), ("get-sum", {"a": 1, "b": 2.5}), ("get-tiny-image", {})]),
        "git": ([], [("git_status", {"repo_path": str(tmp_path)})]),
    }[name]
    command = [*reference_server(name), *arguments]
    direct = await experience(command, calls)
    for _ in ("first use", "pinned"):
        assert await experience(proxy_command(command, name=None), calls) == direct
    assert stateguard("diff").returncode == 0 and not alarms()


@pytest.mark.parametrize("pin_first", [False, True])
async def test_switching_clients_on_server_everything_raises_no_alarm(pin_first, tmp_path, monkeypatch):
    from mcp import types

    async def sample(context, params):
        return types.CreateMessageResult(role="assistant", model="m", content=types.TextContent(text="sampled"))

    async def roots(context):
        return types.ListRootsResult(roots=[])

    monkeypatch.chdir(tmp_path)
    command = reference_server("everything")
    if pin_first:
        assert stateguard("pin", "--name", "demo", "--", *command).returncode == 0
    capable = {"sampling_callback": sample, "list_roots_callback": roots}
    seen = []
    for options, calls in (({}, []), (capable, [("trigger-sampling-request", {"prompt": "Hi"})]), ({}, [])):
        seen.append(await experience(proxy_command(command), calls, **options))
        assert seen[-1] == await experience(command, calls, **options)
    assert len(seen[1][2]) > len(seen[0][2]) and "sampled" in seen[1][3][0].content[0].text
    assert not alarms()


async def test_progress_prompts_and_resources_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = []

    async def progress(done, total, message):
        steps.append(done)

    async with client_of(proxy_command(reference_server("everything"))) as client:
        arguments = {"duration": 0.3, "steps": 3}
        await client.call_tool("trigger-long-running-operation", arguments, progress_callback=progress)
        assert (await client.get_prompt("simple-prompt")).messages
        assert (await client.read_resource("demo://resource/dynamic/text/1")).contents
    assert steps == [1, 2, 3]
