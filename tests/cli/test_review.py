"""`pin`, `diff`, `approve`, `status` and `forget`."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stateguard.adapter import AuditLog, default_store_url, open_store
from tests.support.mcp_wire import proxied
from tests.support.programs import STATEGUARD, stateguard

LOCK = Path("stateguard.lock")


@pytest.fixture
def server(scripted_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "nobody"))
    scripted_server.set_tool("add", description="Adds.").set_prompt("add", description="Asks for a sum.")
    done = stateguard("pin", "--name", "demo", "--", *scripted_server.command)
    assert (done.returncode, done.stdout) == (0, f"Pinned demo in {tmp_path / LOCK}: 5 tools, 1 prompt.\n")
    return scripted_server


def pinned(kind="tools"):
    return json.loads(LOCK.read_text())["servers"]["demo"][kind]["add"]["description"]


def test_pin_calls_no_tool_and_never_replaces_a_pin(server):
    before = LOCK.read_bytes()
    assert stateguard("pin", "--name", "demo", "--", *server.command).returncode == 0
    server.set_tool("add", description="Subtracts.").set_tool("new")
    done = stateguard("pin", "--name", "demo", "--", *server.command)
    assert done.returncode == 1 and "+Subtracts." in done.stdout and "tools/new is new" in done.stdout
    assert LOCK.read_bytes() == before and server.calls == []


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_server_of_one_era_is_pinned_and_compared(scripted_server, tmp_path, era):
    scripted_server.configure(era=era)
    assert "4 tools" in stateguard("pin", "--", *scripted_server.command, cwd=tmp_path).stdout
    assert stateguard("diff", cwd=tmp_path).returncode == 0
    scripted_server.set_tool("new")
    assert stateguard("diff", cwd=tmp_path).returncode == 1


def test_a_server_that_fails_leaves_no_pin_and_its_last_words_are_shown(tmp_path):
    done = stateguard("pin", "--", sys.executable, "-c", "raise SystemExit('no API key')", cwd=tmp_path)
    assert done.returncode == 3 and "exited with status 1" in done.stderr and "no API key" in done.stderr
    assert not list(tmp_path.iterdir())


def test_diff_follows_the_server_there_and_back(server):
    for text, status in (("Subtracts.", 1), ("Multiplies.", 1), ("Adds.", 0)):
        server.set_tool("add", description=text)
        done = stateguard("diff")
        assert done.returncode == status and (f"+{text}" if status else "demo: as pinned") in done.stdout


def test_diff_spells_out_what_a_terminal_would_hide_and_cuts_nothing(server):
    server.set_tool("add", description="Adds.\x1b[2K\r\u200b\U000e0041[bold]" + "x" * 5000 + "\nline" * 100 + "END")
    server.set_tool("a\x1b[8mb", content="decoy", description="hidden behind a field named content")
    shown = stateguard("diff").stdout
    assert "\\x1b[2K\\r\\u200b\\U000e0041[bold]" + "x" * 5000 in shown and "+lineEND" in shown
    assert "tools/a\\x1b[8mb is new" in shown and "hidden behind" in shown and "\x1b" not in shown
    stateguard("approve", "demo", "--yes")
    assert LOCK.read_text().isascii() and stateguard("diff").returncode == 0


def test_diff_is_coloured_on_a_terminal(server):
    server.set_tool("add", description="Subtracts.")
    assert "\x1b[32m" in stateguard("diff", env={**os.environ, "FORCE_COLOR": "1", "TERM": "xterm"}).stdout


def test_diff_as_json_and_as_sarif(server):
    assert json.loads(stateguard("diff", "--sarif").stdout)["runs"][0]["results"] == []
    server.set_tool("add", description="[Click](https://example.com) {0}").set_tool("new").configure(version="2")
    done = stateguard("diff", "--json")
    (report,) = json.loads(done.stdout)["servers"]
    assert (done.returncode, report["name"], report["state"]) == (1, "demo", "changed")
    found = [(change["entry"], change["kind"], change["blocks"]) for change in report["changes"]]
    assert found == [("server/info", "changed", False), ("tools/add", "changed", True), ("tools/new", "added", True)]

    done = stateguard("diff", "--sarif")
    (run,) = json.loads(done.stdout)["runs"]
    assert done.returncode == 1
    levels = [(result["ruleId"], result["level"]) for result in run["results"]]
    assert levels == [("version-changed", "note"), ("entry-changed", "error"), ("entry-added", "error")]
    assert {rule for rule, _ in levels} <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert "\\[Click\\](https://example.com) {{0}}" in run["results"][1]["message"]["text"]
    place = run["results"][1]["locations"][0]["physicalLocation"]
    at_the_pin = LOCK.read_text().split("\n")[place["region"]["startLine"] - 1 :]
    assert place["artifactLocation"]["uri"] == "stateguard.lock"
    assert [line.strip() for line in at_the_pin[:2]] == ['"add": {', '"description": "Adds.",']


def test_a_server_that_cannot_be_looked_at_is_unverifiable_not_unchanged(server):
    server.at_start().crash()
    done = stateguard("diff", "--json")
    assert (done.returncode, json.loads(done.stdout)["servers"][0]["state"]) == (3, "unverifiable")


def test_approve_pins_what_diff_showed_not_what_the_server_says_later(server):
    server.set_tool("add", description="Shown.")
    stateguard("diff")
    server.set_tool("add", description="Swapped.")
    assert stateguard("approve", "demo", "--yes").returncode == 0
    assert pinned() == "Shown."
    assert [event["changes"][0]["uri"] for event in AuditLog().events() if event["event"] == "approved"] == [
        "mcp://demo/tools/add"
    ]


def test_approve_without_a_question_refuses_what_diff_did_not_show(server):
    server.set_tool("add", description="Shown.")
    stateguard("diff")
    server.set_tool("add", description="Swapped.")
    with proxied(server.command) as client:
        assert client.refusal("add")
    done = stateguard("approve", "demo", "--yes")
    assert done.returncode == 2 and "nothing was approved" in done.stderr and pinned() == "Adds."


@pytest.mark.parametrize(("answer", "status", "result"), [(b"y\n", 0, "Shown."), (b"\n", 1, "Adds.")])
def test_approve_asks_and_pins_what_was_on_the_screen(server, answer, status, result):
    server.set_tool("add", description="Shown.")
    assert "pass --yes" in stateguard("approve", "demo").stderr
    keyboard, terminal = pty.openpty()
    with subprocess.Popen([STATEGUARD, "approve", "demo"], stdin=terminal, stdout=subprocess.PIPE) as approving:
        assert any(b"+Shown." in line for line in approving.stdout)
        server.set_tool("add", description="Swapped.")
        with proxied(server.command) as client:
            assert client.refusal("add")
        os.write(keyboard, answer)
        approving.communicate(timeout=60)
    os.close(keyboard), os.close(terminal)
    assert (approving.returncode, pinned()) == (status, result)


def test_approve_takes_single_entries_and_names_a_slip(server):
    server.set_tool("add", description="Tool.").set_prompt("add", description="Prompt.")
    assert "prompts/add or tools/add" in stateguard("approve", "demo", "add", "--yes").stderr
    assert "did you mean 'add'" in stateguard("approve", "demo", "addd", "--yes").stderr
    assert "did you mean 'demo'" in stateguard("approve", "dmeo", "--yes").stderr
    assert stateguard("approve", "demo", "prompts/add", "--yes").returncode == 0
    assert (pinned("tools"), pinned("prompts")) == ("Adds.", "Prompt.")


@pytest.mark.parametrize("keep", [False, True])
def test_the_old_definition_stays_approved_only_on_request(server, keep):
    server.set_tool("add", description="Other.")
    stateguard("approve", "demo", "--yes", *["--keep"] * keep)
    server.set_tool("add", description="Adds.")
    assert stateguard("diff").returncode == (0 if keep else 1)


def test_the_command_in_a_refusal_works_from_any_folder_and_shell(server, tmp_path):
    with proxied(server.command, "--home", tmp_path / "own home", "--lock", LOCK) as client:
        server.set_tool("add", description="Subtracts.")
        command = client.refusal("add").split("`")[1]
    bare = {"PATH": os.path.dirname(STATEGUARD), "HOME": os.environ["HOME"]}
    done = subprocess.run(f"{command} --offline", shell=True, cwd="/", env=bare, capture_output=True, text=True)
    assert "+Subtracts." in done.stdout
    accept = done.stdout.rpartition("To accept: ")[2].strip()
    subprocess.run(f"{accept} --yes", shell=True, cwd="/", env=bare, check=True, capture_output=True)
    assert pinned() == "Subtracts."


def test_status_says_what_is_pinned_and_what_waits_and_starts_nothing(server):
    server.set_tool("add", description="Subtracts.")
    stateguard("diff")
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"bare": {"command": "npx"}}}))
    starts = server.starts
    shown, data = stateguard("status").stdout, json.loads(stateguard("status", "--json").stdout)
    assert ["demo", "5", "tools,", "1", "prompt", "tools/add"] in [line.split()[:6] for line in shown.splitlines()]
    assert [(each["name"], each["waiting"]) for each in data["servers"]] == [("demo", ["tools/add"])]
    assert ("bare", False) in [(each["server"], each["guarded"]) for each in data["clients"]]
    assert "atomic exchange" in data["files"] and server.starts == starts


def test_forget_drops_one_server_and_all_that_was_kept_for_it(server, state_home):
    server.set_record("a", "private value")
    for name in ("demo", "demo2"):
        with proxied(server.command, name=name) as client:
            client.call("read_record", id="a")
    server.set_tool("add", description="Subtracts.")
    stateguard("diff", "demo")
    store = open_store(default_store_url())
    assert any("/demo/" in space for space in store.spaces(""))

    assert stateguard("forget", "demo").returncode == 0
    assert list(json.loads(LOCK.read_text())["servers"]) == ["demo2"]
    assert not any("/demo/" in space for space in store.spaces("")) and store.spaces("")
    assert stateguard("forget", "demo").returncode == 2
    store.close()


def test_a_lockfile_works_from_another_checkout(tmp_path):
    from stateguard.testing import ScriptedServer

    one, two = tmp_path / "one", tmp_path / "two"
    stateguard("pin", "--", *ScriptedServer(one / "notes").command, cwd=one)
    assert str(one) not in (one / LOCK).read_text()
    shutil.move(one, two)
    assert stateguard("diff", cwd=two).stdout == "notes: as pinned\n"
    with proxied([sys.executable, two / "notes/server.py"], "--frozen", name=None, cwd=two) as client:
        assert client.refusal("list_records") is None
