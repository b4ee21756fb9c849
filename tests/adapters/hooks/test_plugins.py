"""The JavaScript that OpenCode and pi load, under Node.js with a stand-in for the agent's side."""

import json
import shutil
import subprocess

import pytest

from stateguard import Misuse
from stateguard_adapters.hooks.installing import command
from stateguard_adapters.hooks.installing.settings import install, installed, settings_path, uninstall
from tests.support.programs import ROOT, program

each_agent = pytest.mark.parametrize("name", ["opencode", "pi"])
# Each defines `run(command)`, which gives what the model gets, and fills `told` with what the person is shown.
HOSTS = {
    "opencode": """
        const client = { tui: { showToast: async ({ body }) => told.push(body.message) } };
        const hooks = await plugin.Stateguard({ client, directory: process.cwd() });
        async function run(command) {
          const call = { tool: "bash", sessionID: "s", callID: command, args: { command } };
          await hooks["chat.params"]({ sessionID: "s", agent: "build" });
          try { await hooks["tool.execute.before"](call, { args: call.args }); } catch (error) { return error.message; }
          const result = { output: String(execSync(command)) };
          await hooks["tool.execute.after"](call, result);
          return result.output;
        }""",
    "pi": """
        const on = {};
        plugin.default({ on: (name, handler) => (on[name] = handler) });
        const ui = { notify: (text) => told.push(text) };
        const context = { cwd: process.cwd(), sessionManager: { getSessionId: () => "s" }, hasUI: true, ui };
        async function run(command) {
          const call = { toolName: "bash", toolCallId: command, input: { command } };
          await on.turn_start({}, context);
          const stop = await on.tool_call(call, context);
          if (stop?.block) return stop.reason;
          const result = { ...call, content: [{ type: "text", text: String(execSync(command)) }], isError: false };
          return ((await on.tool_result(result, context)) ?? result).content.map((block) => block.text).join("\\n");
        }""",
}


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for variable in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "PI_CODING_AGENT_DIR", "CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fake_hook(tmp_path, monkeypatch):
    """Has the installer name a shell script, in a folder whose name is hard to quote."""
    script = tmp_path / 'it\'s "é" ${x}' / "stateguard"
    script.parent.mkdir()
    monkeypatch.setattr(command, "launcher", lambda: [str(script)])

    def write(text):
        script.write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)

    return write


def drive(name, steps):
    install(name, settings_path(name))
    shutil.copy(settings_path(name), "plugin.mjs")
    script = f"""
        import {{ execSync }} from "node:child_process";
        import * as plugin from "./plugin.mjs";
        const told = [];
        {HOSTS[name]}
        {steps}
        console.log(JSON.stringify([result, told]));"""
    return json.loads(subprocess.check_output([program("node"), "--input-type=module", "-e", script], timeout=120))


@each_agent
def test_a_refusal_reaches_the_model_and_stops_the_call(name, tmp_path):
    (tmp_path / "a").write_text("one\n")
    result, _ = drive(name, 'await run("cat a"); execSync("echo é > a"); const result = await run("rm a");')
    assert result.startswith("stateguard refused bash") and "+é" in result and "Call read with" in result
    assert (tmp_path / "a").read_text() == "é\n"


@pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "control"])
def test_two_patches_that_opencode_runs_at_once_do_not_overwrite_each_other(guarded, tmp_path):
    """Each reads the file, waits until the other has too or is held up, and then writes. One in between fails."""
    (tmp_path / "a").write_text("one\ntwo\n")
    steps = """
        const fs = await import("node:fs");
        const step = (name, ...given) => GUARDED && hooks[name](...given);
        async function patch(word, mayWrite) {
          const patchText = `*** Begin Patch\\n*** Update File: a\\n@@\\n-${word}\\n+${word}!\\n*** End Patch`;
          const call = { tool: "apply_patch", sessionID: "s", callID: word, args: { patchText } };
          await step("tool.execute.before", call, call);
          const text = fs.readFileSync("a", "utf8");
          await mayWrite;
          if (!text.includes(word)) {
            const part = { ...call, state: { status: "error", input: call.args, error: "no such line" } };
            return step("event", { event: { type: "message.part.updated", properties: { part } } });
          }
          fs.writeFileSync("a", text.replace(word, word + "!"));
          await step("tool.execute.after", call, { output: "done" });
        }
        const later = run("true").then(() => run("true"));
        await Promise.all(["one", "three", "two"].map((word) => patch(word, later)));
        const result = fs.readFileSync("a", "utf8");"""
    result, _ = drive("opencode", steps.replace("GUARDED", json.dumps(guarded)))
    assert result == ("one!\ntwo!\n" if guarded else "one\ntwo!\n")


def test_a_write_that_opencode_aborts_while_it_waits_for_its_turn_does_not_run():
    steps = """
        const write = (id) => ({ tool: "write", sessionID: "s", callID: id, args: { filePath: id, content: "" } });
        const calls = [write("a"), write("b")];
        await hooks["tool.execute.before"](calls[0], calls[0]);
        const waiting = hooks["tool.execute.before"](calls[1], calls[1]).then(() => "ran", (error) => error.message);
        for (const call of calls) {
          const part = { ...call, state: { status: "error", input: call.args, error: "aborted" } };
          await hooks.event({ event: { type: "message.part.updated", properties: { part } } });
        }
        const result = await waiting;"""
    assert "aborted" in drive("opencode", steps)[0]


@each_agent
def test_a_note_goes_to_the_model_with_the_result_and_to_the_person(name, fake_hook):
    note = {"hookSpecificOutput": {"additionalContext": "for the model"}, "systemMessage": "for the person"}
    fake_hook(f"if grep -q PostToolUse; then echo '{json.dumps(note)}'; fi")
    result, told = drive(name, 'const result = await run("echo ran");')
    assert result.startswith("ran\n") and result.endswith("for the model") and told == ["for the person"]


@each_agent
@pytest.mark.parametrize(
    ("fault", "said"), [("echo why >&2; exit 1", "why"), ("kill -9 $$", "KILL"), ("echo {", "JSON")]
)
def test_a_hook_that_breaks_refuses_the_call(name, fault, said, fake_hook, tmp_path):
    fake_hook(fault)
    result, _ = drive(name, 'const result = await run("touch ran");')
    assert result.startswith("stateguard refused") and said in result and not (tmp_path / "ran").exists()


@each_agent
def test_a_command_that_is_gone_leaves_the_agent_working_and_is_reported(name, fake_hook):
    result, told = drive(name, 'const result = await run("echo ran");')
    assert result == "ran\n" and "nothing is guarded" in told[0]
    assert "is gone" in installed()[0].problem


@each_agent
@pytest.mark.parametrize("project", [False, True])
def test_the_plugin_is_installed_once_and_removed_whole(name, project, state_home):
    path = settings_path(name, project=project)
    assert install(name, path) and not install(name, path)
    assert installed() == [(name, path, None)]
    assert uninstall(name, path) and not uninstall(name, path)
    assert installed() == [] and not list((state_home / "hook-installs").iterdir())


@pytest.mark.parametrize("file", ["theirs.js", "opencode.json"])
def test_a_file_of_someone_else_is_left_alone(file, tmp_path):
    (tmp_path / file).write_text("{}\n")
    with pytest.raises(Misuse, match=file):
        install("opencode", file)
    assert not uninstall("opencode", file) and (tmp_path / file).read_text() == "{}\n"


def test_a_plugin_of_version_1_is_recognised_and_a_newer_one_left_alone(tmp_path):
    text = (ROOT / "tests/fixtures/formats/hook-plugin-1.js").read_text()
    (tmp_path / "new.js").write_text(text.replace('"version": 1', '"version": 2'))
    with pytest.raises(Misuse, match="upgrade"):
        install("pi", "new.js")
    (tmp_path / "old.js").write_text(text)
    assert not uninstall("opencode", "old.js") and uninstall("pi", "old.js")
