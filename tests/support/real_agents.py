"""Run the real coding agents: an empty HOME, a cleared environment, a dummy key, and no network but loopback."""

import contextlib
import json
import os
import socket
import subprocess
import threading

from tests.support import scripted_model
from tests.support.coding_agents import (
    Agent,
    ClaudeCodeTools,
    CodexCellTools,
    CodexTools,
    CopilotTools,
    GeminiTools,
    OpenCodeTools,
    PatchTools,
    PiTools,
)
from tests.support.programs import TOOLS, program, unavailable

SECONDS = 900


class RealAgent(Agent):
    def __init__(self, root):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            unavailable("the agents run only in a network namespace of their own: use `make test-agents`")
        self.program = program(TOOLS / "agents/node_modules/.bin" / self.executable)
        super().__init__(root)
        node = program(TOOLS / "agent-runtimes/bin/node")
        self.environment["PATH"] = os.pathsep.join([os.path.dirname(node), self.environment["PATH"]])
        del self.environment["STATEGUARD_WATCHER"]
        self.prepare()

    def prepare(self):
        pass

    def trust_project(self):
        pass

    def told(self):
        """What the agent has shown the person."""
        return " ".join(self.printed.split())

    def play(self, script):
        try:
            with scripted_model.ScriptedModel(self.wire, script) as model:
                output = self.converse(model.url)
        finally:
            self.ask_watcher("stop")
        if model.error:
            raise model.error
        assert model.finished, output
        #: What the agent printed for the person, and the last request that it sent to the model.
        self.printed, self.request = output, model.request

    def run(self, *arguments, **variables):
        done = subprocess.run(
            [self.program, *arguments],
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        return done.stdout + done.stderr


class ClaudeCode(ClaudeCodeTools, RealAgent):
    executable, wire = "claude", scripted_model.Anthropic

    def converse(self, url):
        variables = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        command = [self.program, "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        command += ["--permission-mode", "default", "--permission-prompt-tool", "stdio"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        lines = []
        with subprocess.Popen(command, cwd=self.folder, env=self.environment | variables, **pipes) as process:
            watchdog = threading.Timer(SECONDS, process.kill)
            watchdog.start()
            try:
                print(json.dumps({"type": "user", "message": {"role": "user", "content": "go"}}), file=process.stdin)
                for line in process.stdout:
                    lines.append(line)
                    message = json.loads(line)
                    if message["type"] == "control_request":
                        print(json.dumps(self._approve(message)), file=process.stdin)
                    elif message["type"] == "result":
                        process.stdin.close()
            finally:
                watchdog.cancel()
        return "".join(lines)

    def _approve(self, message):
        self.on_approval(message["request"]["input"])
        answer = {"behavior": "allow", "updatedInput": message["request"]["input"]}
        response = {"subtype": "success", "request_id": message["request_id"], "response": answer}
        return {"type": "control_response", "response": response}


class CodexWithoutCells(CodexTools, RealAgent):
    """With an older model, which calls each tool by itself."""

    executable, wire = "codex", scripted_model.Responses
    model = 'model = "gpt-5.5"\n'
    # A person trusts a hook in /hooks; a test has no terminal to do that in.
    options = ("--dangerously-bypass-hook-trust",)
    trusted = ""

    def prepare(self):
        (self.home / ".codex").mkdir()

    @contextlib.contextmanager
    def app_server(self):
        """Codex as its own terminal and editor front ends drive it. Gives `ask`, and all the messages so far."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        messages = []

        def ask(method, until=None, **parameters):
            print(json.dumps({"id": method, "method": method, "params": parameters}), file=process.stdin)
            for message in map(json.loads, process.stdout):
                messages.append(message)
                assert "error" not in message, message
                if message.get("method") == until if until else message.get("id") == method:
                    return message.get("result")
            raise AssertionError(messages)

        with subprocess.Popen([self.program, "app-server"], env=self.environment, **pipes) as process:
            watchdog = threading.Timer(SECONDS, process.kill)
            watchdog.start()
            try:
                ask("initialize", clientInfo={"name": "test", "version": "1"})
                yield ask, messages
            finally:
                process.communicate()
                watchdog.cancel()

    def trust_hooks(self):
        """What /hooks does: it stores the hash that Codex gives for each hook."""
        with self.app_server() as (ask, _):
            answer = ask("hooks/list", cwds=[str(self.folder)])
        for hook in answer["data"][0]["hooks"]:
            self.trusted += f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n'
        (self.home / ".codex/config.toml").write_text(self.trusted)

    def converse(self, url):
        (self.home / ".codex/config.toml").write_text(
            f'{self.model}model_provider = "m"\n'
            f'[model_providers.m]\nname = "m"\nbase_url = "{url}/v1"\nwire_api = "responses"\n{self.trusted}'
        )
        return self.prompt()

    def prompt(self):
        return self.run("exec", "--skip-git-repo-check", *self.options, "-s", "workspace-write", "go")


class Codex(CodexCellTools, CodexWithoutCells):
    model = ""


class CodexInAFrontEnd(Codex):
    """`codex exec` does not print what a hook has for the person, but the front ends get it."""

    def guard(self):
        super().guard()
        self.trust_hooks()

    def prompt(self):
        with self.app_server() as (ask, messages):
            thread = ask("thread/start", cwd=str(self.folder), sandbox="workspace-write")["thread"]["id"]
            ask("turn/start", until="turn/completed", threadId=thread, input=[{"type": "text", "text": "go"}])
        runs = [message["params"]["run"] for message in messages if message.get("method") == "hook/completed"]
        return " ".join(entry["text"] for run in runs for entry in run["entries"] if entry["kind"] == "warning")


class GeminiCli(GeminiTools, RealAgent):
    executable, wire = "gemini", scripted_model.Gemini

    def prepare(self):
        (self.home / ".gemini").mkdir()
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        (self.home / ".gemini/settings.json").write_text(json.dumps(settings))

    def converse(self, url):
        variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        return self.run("--yolo", "-p", "go", **variables)


class OpenCode(OpenCodeTools, RealAgent):
    executable, wire = "opencode", scripted_model.Anthropic
    model = None

    def guard(self, *options):
        """Without its terminal interface it shows no toast, so a second plugin prints those."""
        super().guard(*options)
        listener = self.home / ".config/opencode/plugins/toasts.js"
        listener.parent.mkdir(parents=True, exist_ok=True)
        listener.write_text(
            "export const Toasts = async () => ({ event: async ({ event }) =>"
            ' event.type === "tui.toast.show" && console.error(event.properties.message) });'
        )

    def converse(self, url):
        config = {"provider": {"anthropic": {"options": {"baseURL": url + "/v1", "apiKey": "dummy"}}}}
        if self.model:
            config["provider"]["anthropic"]["models"] = {self.model: {}}
            config["model"] = "anthropic/" + self.model
        offline = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
        return self.run("run", "go", OPENCODE_CONFIG_CONTENT=json.dumps(config), PWD=str(self.folder), **offline)


class OpenCodeWithPatches(PatchTools, OpenCode):
    model, patch_argument = "gpt-5.5", "patchText"


class Pi(PiTools, RealAgent):
    executable, wire = "pi", scripted_model.Anthropic
    options = ()

    def trust_project(self):
        self.options = ("--approve",)

    def converse(self, url):
        (self.home / ".pi/agent").mkdir(parents=True, exist_ok=True)
        (self.home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"anthropic": {"baseUrl": url}}}))
        return self.run(*self.options, "-p", "go", ANTHROPIC_API_KEY="dummy", PI_OFFLINE="1")


class Copilot(CopilotTools, RealAgent):
    executable, wire = "copilot", scripted_model.Anthropic
    model = "claude-sonnet-4.5"  # with a provider of one's own it has no default

    def trust_project(self):
        self.environment["COPILOT_ALLOW_ALL"] = "true"

    def converse(self, url):
        variables = {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": url,
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": self.model,
            "XDG_CACHE_HOME": str(self.home.parent.parent / "cache"),  # it unpacks itself there
        }
        return self.run("--allow-all", "-p", "go", **variables)


class CopilotWithPatches(PatchTools, Copilot):
    model, patch_argument = "gpt-5.4", "input"
    write, create = Copilot.write, PatchTools.write


#: Each with its default model.
DEFAULTS = [ClaudeCode, Codex, Copilot, GeminiCli, OpenCode, Pi]
#: With models to which the agent gives other tools.
VARIANTS = [CodexWithoutCells, CopilotWithPatches, OpenCodeWithPatches]
