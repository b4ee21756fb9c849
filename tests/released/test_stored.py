"""What a release stored is used by the present code. In each test `old` stores, and `new` goes on from there."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.client_configs import SAMPLES, save, servers
from tests.support.mcp_wire import connected, proxied

SERVER = [sys.executable, Path(__file__).with_name("record_server.py")]
PRELUDE = """
        import os, pickle, sys
        from pathlib import Path
        from stateguard import *
        from stateguard.tools import *
        from stateguard_adapters.fs import *
        def outcome(attempt):
            try:
                attempt()
            except Refusal as refusal:
                return refusal.code, str(refusal)
            return "ok", ""
"""


def write(**files):
    for name, text in files.items():
        Path(name).write_text(text)


def set_title(key, title):
    records = json.loads(Path("records.json").read_text())
    records[key]["title"] = title
    write(**{"records.json": json.dumps(records)})


@pytest.fixture
def records(project):
    rows = {key: {"id": key, "title": f"Title of {key}", "owner": "ann"} for key in ("R-1", "R-2", "R-3")}
    write(**{"records.json": json.dumps(rows), "description.txt": "Update a record."})


def test_tickets_as_json_and_as_pickles(old, new, store):
    Path("tree").mkdir()
    write(a="one\n", b="two\n", **{"tree/c": "three\n"})
    code = """
        guard = Guard(sys.argv[1])
        Path("bound").write_text(guard.check(File("a"), Tree("tree"), action={"pay": 1}, ttl=600).to_json())
        Path("pickled").write_bytes(pickle.dumps(guard.check(File("b"))))
        Path("b").write_text("theirs\\n")
        try:
            guard.verify(pickle.loads(Path("pickled").read_bytes()))
        except StateChanged as refusal:
            Path("refusal").write_bytes(pickle.dumps(refusal))"""
    old.python(PRELUDE + code, store)
    code = """
        guard, bound = Guard(sys.argv[1]), Ticket.from_json(Path("bound").read_text())
        def use():
            with guard.use(bound, action={"pay": 1}):
                pass
        assert [outcome(use)[0], outcome(use)[0]] == ["ok", "spent"]
        code, text = outcome(lambda: guard.verify(pickle.loads(Path("pickled").read_bytes())))
        assert code == "changed" and "-two" in text and "+theirs" in text, text
        assert "+theirs" in pickle.loads(Path("refusal").read_bytes()).changes[0].diff"""
    new.python(PRELUDE + code, store)


def test_the_commands_tickets_and_the_audit_log(old, new):
    write(a="one\n")
    old.command("check", "a", "-o", "ticket", "--", "cat", "a")
    logged = json.loads(old.command("log", "--json"))
    assert new.command("run", "ticket", "--", "cat", "a") == "one\n"
    write(a="theirs\n")
    assert "-one" in new.command("verify", "ticket", status=1)
    assert logged and json.loads(new.command("log", "--json"))[: len(logged)] == logged


def test_file_reads_approvals_and_suspended_calls(old, new, store):
    write(same="1\n", stale="2\n", approved="3\n", suspended="4\n")
    calls = """
        tools = ToolGuard(store=sys.argv[1], scope="chat")
        read = lambda name: Call("read", id="read " + name, shows=[Shows(File(name))])
        replace = lambda name: Call("write", id=name, depends=[Depends(File(name), "replace", required=True)])"""
    code = """
        for name in ("same", "stale", "approved"):
            tools.begin(read(name)).finish()
        tools.bind(replace("approved"))
        tools.begin(read("suspended")).suspend()"""
    old.python(PRELUDE + calls + code, store)
    write(stale="theirs\n", approved="theirs\n")
    code = """
        tools.resume(read("suspended")).finish()
        tools.begin(read("approved")).finish()
        found = [outcome(lambda: tools.begin(replace(name)).finish()) for name in sys.argv[2:]]
        assert [code for code, _ in found] == ["ok", "changed", "changed_since_approval", "ok"], found
        assert "-2" in found[1][1]"""
    new.python(PRELUDE + calls + code, store, "same", "stale", "approved", "suspended")


@pytest.mark.parametrize("declared", [False, True], ids=["inferred", "declared"])
def test_reads_of_a_server(old, new, store, records, declared):
    if declared:
        rule = '[[rule]]\ntool = "update_record"\ndepends = [{ read = "get_record", args = { id = "id" } }]\n'
        write(**{"stateguard.toml": rule})
    flags = ("--store", store, "--scope", "chat")
    with proxied(SERVER, *flags, env=old.env) as client:
        client.tools()
        for key in ("R-1", "R-2", "R-3"):
            client.call("get_record", id=key)
        assert client.refusal("update_record", id="R-3", title="Mine") is None
    set_title("R-1", "Theirs")
    with proxied(SERVER, *flags, env=new.env) as client:
        client.tools()
        assert "Theirs" in (client.refusal("update_record", id="R-1", title="Mine") or "it passed")
        assert client.refusal("update_record", id="R-2", title="Mine") is None
        assert client.refusal("update_record", id="R-3", title="Mine again") is None
        client.call("get_record", id="R-1")
        assert client.refusal("update_record", id="R-1", title="Mine") is None


def test_pins_and_a_change_that_waits_for_approval(old, new, records, state_home):
    old.command("pin", "--name", "demo", "--", *SERVER)
    lock = next(path for path in (Path("stateguard.lock"), state_home / "stateguard.lock") if path.exists())
    pinned = lock.read_bytes()
    with proxied(SERVER, "--frozen", env=new.env) as client:
        assert len(client.tools()) == 2
        assert client.refusal("get_record", id="R-1") is None
    assert lock.read_bytes() == pinned

    write(**{"description.txt": "Update a record, and mail it."})
    with proxied(SERVER, env=old.env) as client:
        client.tools()
        assert client.refusal("update_record", id="R-1", title="Mine")
    assert "and mail it" in new.command("approve", "demo", "--yes")
    with proxied(SERVER, "--frozen", env=new.env) as client:
        assert "and mail it" in json.dumps(client.tools())


def test_a_hooks_reads_and_a_call_that_is_under_way(old, new):
    def hook(version, phase, tool, name, **arguments):
        call = {"tool_name": tool, "tool_input": {"file_path": str(Path(name).absolute()), **arguments}}
        event = {"hook_event_name": f"{phase}ToolUse", "session_id": "s", "tool_use_id": tool + name, **call}
        return version.command("hook", "claude-code", input=json.dumps({**event, "cwd": str(Path.cwd())}))

    write(same="1\n", stale="2\n", slow="3\n")
    for name, finishing in (("same", old), ("stale", old), ("slow", new)):
        hook(old, "Pre", "Read", name)
        hook(finishing, "Post", "Read", name)
    write(stale="theirs\n", slow="theirs\n")
    assert hook(new, "Pre", "Write", "same", content="mine") == ""
    for name in ("stale", "slow"):
        decision = json.loads(hook(new, "Pre", "Write", name, content="mine"))["hookSpecificOutput"]
        assert decision["permissionDecision"] == "deny" and "+theirs" in decision["permissionDecisionReason"]


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini"])
@pytest.mark.parametrize("again", [False, True], ids=["as it is", "installed again"])
def test_an_installed_hook_runs_and_is_removed_whole(old, new, agent, again):
    original = '{\n  "theme": "dark",\n  "hooks": {}\n}\n'
    settings = save("agent/settings.json", original)
    old.command("hook", "install", agent, "--settings", settings)
    if again:
        new.command("hook", "install", agent, "--settings", settings)
    installed = json.loads(settings.read_text())
    groups = installed["hooks"]["BeforeTool" if agent == "gemini" else "PreToolUse"]
    assert len(groups) == 1
    event = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(Path.cwd())}
    new.run("sh", "-c", groups[0]["hooks"][0]["command"], input=json.dumps(event))
    if prefix := installed.get("env", {}).get("CLAUDE_CODE_SHELL_PREFIX"):
        assert new.run(*shlex.split(prefix), "echo ran") == "ran\n"
    new.command("hook", "uninstall", agent, "--settings", settings)
    assert settings.read_text() == original
    assert [path.name for path in settings.parent.iterdir()] == ["settings.json"]


def test_a_displaced_version(old, new):
    write(a="one\n")
    code = """
        guard, file, opened = Guard(), File("a"), os.open("a", os.O_PATH)
        def race():
            with guard.use(guard.check(file)) as held:
                held[file].write_bytes(b"mine")
                Path(f"/proc/self/fd/{opened}").write_bytes(b"theirs")
        assert outcome(race)[0] == "displaced" """
    old.python(PRELUDE + code)
    code = """
        [version] = displaced_versions()
        assert (version.path, Path(version.kept).read_bytes()) == (os.path.abspath("a"), b"theirs")"""
    new.python(PRELUDE + code)


@pytest.mark.parametrize("again", [False, True], ids=["as they are", "wrapped again"])
def test_wrapped_configs_unwrap_to_their_bytes(old, new, again):
    originals = {save(place, text): text.encode() for place, _, _, text in SAMPLES}
    old.command("wrap", "--yes")
    assert all(b"stateguard" in path.read_bytes() for path in originals)
    if again:
        new.command("wrap", "--yes")
    new.command("unwrap", "--yes")
    assert {path: path.read_bytes() for path in originals} == originals


def test_a_wrapped_entry_starts_with_its_pins(old, new, records):
    config = save(".mcp.json", {"records": {"command": sys.executable, "args": [str(SERVER[1])]}})
    old.command("wrap", "--yes", config)
    entry = servers(config)["records"]
    with connected([entry["command"], *entry["args"]], env=old.env) as client:
        client.tools()
    write(**{"description.txt": "Update a record, and mail it."})
    with connected([entry["command"], *entry["args"]], env=new.env) as client:
        client.tools()
        assert client.refusal("get_record", id="R-1") is None
        assert client.refusal("update_record", id="R-1", title="Mine")
