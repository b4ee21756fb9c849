"""Run the real coding agents: an empty HOME, a cleared environment, a dummy key, and no network but loopback."""

import json
import os
import socket
import subprocess
import threading

from tests.support import scripted_model
from tests.support.coding_agents import Agent, ClaudeCodeTools, CodexTools, GeminiTools
from tests.support.programs import TOOLS, program, unavailable

SECONDS = 280


class RealAgent(Agent):
    def __init__(self, root):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            unavailable("the agents run only in a network namespace of their own: use `make test-agents`")
        self.program = program(TOOLS / "agents/node_modules/.bin" / self.executable)
        super().__init__(root)
        self.environment["PATH"] += os.pathsep + os.path.dirname(program("node"))
        self.prepare()

    def prepare(self):
        pass

    def play(self, script):
        with scripted_model.ScriptedModel(self.wire, script) as model:
            output = self.converse(model.url)
        if model.error:
            raise model.error
        assert model.finished, output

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


class Codex(CodexTools, RealAgent):
    executable, wire = "codex", scripted_model.Responses

    def prepare(self):
        (self.home / ".codex").mkdir()

    def converse(self, url):
        (self.home / ".codex/config.toml").write_text(
            'model = "gpt-5.5"\nmodel_provider = "m"\n'
            f'[model_providers.m]\nname = "m"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
        )
        # A person trusts a hook in /hooks; a test has no terminal to do that in.
        trust = "--dangerously-bypass-hook-trust"
        return self.run("exec", "--skip-git-repo-check", trust, "-s", "workspace-write", "go")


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
        return self.run("-m", "gemini-2.5-flash", "--yolo", "-p", "go", **variables)
