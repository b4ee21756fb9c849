"""Stand-ins for the coding agents. They run the installed hooks with the payloads that the real programs send,
carry the tools out for real, and cut long results as those do. tests/agents plays the same scenarios on the real ones.
"""

import contextlib
import io
import itertools
import json
import os
import re
import shlex
import subprocess
from unittest import mock

from stateguard_adapters.hooks.answer import answer
from tests.support.coding_agents import Agent, ClaudeCodeTools, CodexTools, GeminiTools


class Simulated(Agent):
    #: Call the hook's function instead of starting its process, for tests with many steps.
    in_process = False
    before, between_turns = "PreToolUse", None

    def __init__(self, root):
        super().__init__(root)
        self.session = {"session_id": "one"}
        #: What the hooks have told the person.
        self.told = []
        self._ids = (f"call_{number}" for number in itertools.count())

    def play(self, script):
        result = None
        with contextlib.suppress(StopIteration):
            while True:
                step = script.send(result)
                result = self.do(step) if isinstance(step, tuple) else self.turn(step)

    def do(self, call):
        return self.turn([call])[0]

    def turn(self, calls):
        results = [self._call(next(self._ids), *call) for call in calls]
        self.hook(self.between_turns)
        return results

    def use_watcher(self):
        """From now on the hooks are processes, and the first of them starts the watcher."""
        self.in_process = False
        del self.environment["STATEGUARD_WATCHER"]

    def on_finish(self):
        """Called once a tool has run, before its after-hook."""

    def settings(self):
        return json.loads((self.home / self.settings_file).read_text()) if self.guarded else {}

    def hook(self, event, **fields):
        """Run the hooks of an event. Returns the reason if one denies the call, or its note for the model."""
        payload = {**self.session, "cwd": str(self.folder), "hook_event_name": event, **fields}
        for group in self.settings().get("hooks", {}).get(event, []):
            matches = re.search(group.get("matcher", ""), fields.get("tool_name", ""))
            if matches and (printed := self._run_hook(group["hooks"][0]["command"], json.dumps(payload))):
                answered = json.loads(printed)
                self.told += [answered.pop("systemMessage")] if "systemMessage" in answered else []
                if event != self.before and answered:
                    assert answered["hookSpecificOutput"]["hookEventName"] == event
                    return answered["hookSpecificOutput"]["additionalContext"]
                return self.reason(answered) if answered else None

    def variables(self):
        return self.environment | self.settings().get("env", {})

    def _run_hook(self, command, payload):
        if self.in_process:
            with (
                mock.patch.dict(os.environ, self.variables(), clear=True),
                contextlib.redirect_stdout(io.StringIO()) as out,
            ):
                assert answer(self.name, payload.encode()) == 0
            return out.getvalue()
        options = {"cwd": self.folder, "env": self.variables(), "capture_output": True, "text": True, "timeout": 120}
        done = subprocess.run(shlex.split(command), input=payload, **options)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def reason(self, printed):
        assert printed["hookSpecificOutput"]["permissionDecision"] == "deny"
        return printed["hookSpecificOutput"]["permissionDecisionReason"]

    def _call(self, call_id, tool, arguments):
        fields = self.describe(call_id, tool, arguments)
        if reason := self.hook(self.before, **fields):
            return reason
        if self.on_approval(arguments) is False:
            return "The user said no."
        text, outcome = getattr(self, "run_" + tool)(arguments)
        self.on_finish()
        note = outcome is not None and self.hook(outcome.pop("hook_event_name", self.after), **fields, **outcome)
        return f"{text}\n{note}" if note else text

    def describe(self, call_id, tool, arguments):
        return {"tool_name": tool, "tool_input": arguments, "tool_use_id": call_id}

    def execute(self, command, folder=".", **variables):
        """The output goes to a file, so that a background job does not keep the call waiting."""
        log = self.home / f"{next(self._ids)}.output"
        with log.open("wb") as output:
            options = {"cwd": self.folder / folder, "env": self.variables() | variables, "stdin": subprocess.DEVNULL}
            status = subprocess.run(command, stdout=output, stderr=output, timeout=120, **options).returncode
        return status, log.read_bytes().decode(errors="replace")

    def replace_text(self, arguments):
        file = self.folder / arguments["file_path"]
        if found := arguments["old_string"] in file.read_text():
            file.write_text(file.read_text().replace(arguments["old_string"], arguments["new_string"], 1))
        return found

    def lines(self, arguments):
        return (self.folder / arguments["file_path"]).read_bytes().decode(errors="replace").split("\n")


class ClaudeCode(ClaudeCodeTools, Simulated):
    between_turns = "PostToolBatch"

    def _failure(self, error):
        return error, {"hook_event_name": "PostToolUseFailure", "error": error}

    def run_Read(self, arguments):
        if not os.path.isfile(arguments["file_path"]):
            return self._failure("File does not exist.")
        content = "\n".join(self.lines(arguments)[arguments.get("offset", 1) - 1 :][: arguments.get("limit", 2000)])
        return content, {"tool_response": {"type": "text", "file": {"content": content}}}

    def run_Write(self, arguments):
        (self.folder / arguments["file_path"]).write_text(arguments["content"])
        return "written", {"tool_response": {"type": "update"}}

    def run_Edit(self, arguments):
        response = {"originalFile": "\n".join(self.lines(arguments))}
        return ("edited", {"tool_response": response}) if self.replace_text(arguments) else self._failure("Not found.")

    def run_Bash(self, arguments):
        line = (
            f"source /dev/null || true && eval {shlex.quote(arguments['command'])} < /dev/null && pwd -P >| /dev/null"
        )
        prefix = self.variables().get("CLAUDE_CODE_SHELL_PREFIX")
        command = [prefix, line] if prefix else ["bash", "-c", line]
        if arguments.get("run_in_background"):
            command = ["bash", "-c", '"$@" &', "bash", *command]
        status, output = self.execute(command, CLAUDE_CODE_SESSION_ID=self.session["session_id"])
        if status:
            return self._failure(f"Exit code {status}\n{output}")
        saved = {"persistedOutputPath": "output.txt"} if len(output) > 30_000 else {}
        return output[: 2000 if saved else None], {"tool_response": {"stdout": output[:30_000], "stderr": "", **saved}}


class Codex(CodexTools, Simulated):
    def __init__(self, root):
        super().__init__(root)
        self.transcript = self.home / "rollout.jsonl"
        self.session |= {"turn_id": "prompt", "transcript_path": str(self.transcript)}

    def log(self, **item):
        with self.transcript.open("a") as stream:
            print(json.dumps({"type": "response_item", "payload": item}, separators=(",", ":")), file=stream)

    def turn(self, calls):
        named = {next(self._ids): call for call in calls}
        for call_id in named:
            self.log(type="function_call", call_id=call_id)
        results = []
        for call_id, call in named.items():
            results.append(self._call(call_id, *call))
            self.log(type="function_call_output", call_id=call_id, output=results[-1])
        return results

    def describe(self, call_id, tool, arguments):
        if tool == "apply_patch":
            return super().describe(call_id, tool, {"command": arguments})
        folder = {"cwd": str(self.folder / arguments.get("workdir", ""))}
        return super().describe(call_id, "Bash", {"command": arguments["cmd"]}) | folder

    def run_exec_command(self, arguments):
        if "yield_time_ms" in arguments:  # it returns at once, and no after-hook fires
            self.execute(["bash", "-c", f"({arguments['cmd']}) &"])
            return "Process running with session ID 1", None
        output = self.execute(["bash", "-c", arguments["cmd"]], arguments.get("workdir", "."))[1]
        output = output if len(output) <= 40_000 else f"{output[:20_000]}…tokens truncated…{output[-20_000:]}"
        return output, {"tool_response": output}

    def run_apply_patch(self, patch):
        for action, name, body in re.findall(r"(?s)\*\*\* (\w+) File: (.*?)\n(.*?)(?=\*\*\* (?!Move))", patch):
            old, new = ("".join(re.findall(rf"(?m)^[ {sign}](.*\n)", body)) for sign in "-+")
            if action == "Add":
                (self.folder / name).write_text(new)
            elif action == "Delete":
                (self.folder / name).unlink()
            elif not self.replace_text({"file_path": name, "old_string": old, "new_string": new}):
                return "apply_patch verification failed", None
            if moved := re.match(r"\*\*\* Move to: (.*)", body):
                (self.folder / name).rename(self.folder / moved[1])
        return "Success.", {"tool_response": "Exit code: 0\nOutput:\nSuccess."}


class GeminiCli(GeminiTools, Simulated):
    before, between_turns = "BeforeTool", "BeforeModel"

    def reason(self, printed):
        assert printed["decision"] == "deny"
        return printed["reason"]

    def describe(self, call_id, tool, arguments):
        return {"tool_name": tool, "tool_input": arguments}

    def _result(self, text, ok=True):
        return text, {"tool_response": {"llmContent": text, **({} if ok else {"error": {"message": text}})}}

    def run_read_file(self, arguments):
        if not (self.folder / arguments["file_path"]).is_file():
            return self._result("Could not read file.", ok=False)
        start = arguments.get("start_line", 1) - 1
        lines = self.lines(arguments)[start : arguments.get("end_line", start + 2000)]
        text, outcome = self._result("\n".join(line[:2000] for line in lines))
        return text[:65_536], outcome

    def run_write_file(self, arguments):
        (self.folder / arguments["file_path"]).write_text(arguments["content"])
        return self._written(arguments)

    def run_replace(self, arguments):
        return self._written(arguments) if self.replace_text(arguments) else self._result("Not found.", ok=False)

    def _written(self, arguments):
        display = {"newContent": "\n".join(self.lines(arguments))}
        return "written", {"tool_response": {"llmContent": "written", "returnDisplay": display}}

    def run_run_shell_command(self, arguments):
        command = f"({arguments['command']}) &" if arguments.get("is_background") else arguments["command"]
        output = self.execute(["bash", "-c", command], arguments.get("dir_path", "."))[1]
        text, outcome = self._result(f"<untrusted_context>\nOutput: {output.rstrip()}\n</untrusted_context>")
        return text if len(text) <= 40_000 else f"{text[:8000]}\n...\n{text[-32_000:]}", outcome


SIMULATED = [ClaudeCode, Codex, GeminiCli]
