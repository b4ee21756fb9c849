"""What the agents have in common. A subclass of `Event` describes one agent, mostly in class attributes."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

from stateguard import Misuse
from stateguard.adapter import canonical, digest
from stateguard_adapters.hooks.agents.file_tool import FileTool, Replacement
from stateguard_adapters.workspace.plans.patch import patch_accesses
from stateguard_adapters.workspace.plans.plan import Access, Plan

#: The events of the agents that tell a failed call from one that succeeded.
WITH_FAILURES = {"PreToolUse": "before", "PostToolUse": "after", "PostToolUseFailure": "after"}


class Event:
    """One run of an agent's hook. The defaults fit the payloads and answers that most agents share."""

    #: The name in `stateguard hook install NAME`.
    agent: ClassVar[str]
    #: The name that people know it by.
    title: ClassVar[str]
    #: Whether each event comes "before" or "after" a tool, or marks a "turn" between two replies of the model.
    phases: ClassVar[Mapping[str, str]] = {"PreToolUse": "before", "PostToolUse": "after"}
    file_tools: ClassVar[Mapping[str, FileTool]] = {}
    #: The tool that runs a POSIX shell line, given as `command`.
    shell: str = "Bash"
    #: Its argument for the folder to run in.
    shell_folder: ClassVar[str] = ""
    #: Tools that may change any file, in ways that cannot be read from their arguments.
    other_tools: ClassVar[tuple[str, ...]] = ()
    #: The longest line that its way of reading shows whole.
    widest_line: ClassVar[int] = 12_000
    #: The variable in which the agent gives its hooks the project's folder.
    project_variable: ClassVar[str] = ""
    #: The field of its payloads that names the person's latest message.
    prompt_field: ClassVar[str] = ""
    #: What a hook prints that has nothing to say.
    silence: ClassVar[str] = ""

    #: The files that the hook is installed in. The attributes from here on are for installing it.
    user_settings: ClassVar[str]
    project_settings: ClassVar[str]
    #: Variables that move the agent's files, each with the start of the path that it replaces.
    moved_by: ClassVar[Mapping[str, str]] = {}
    #: The files of a project in which `disableAllHooks` turns all hooks off. The first that sets it decides.
    switches: ClassVar[tuple[str, ...]] = ()
    #: More keys for each entry in the settings.
    entry_options: ClassVar[Mapping[str, object]] = {}
    #: Whether its settings list each event's commands directly and not in groups, and what a new file of them holds.
    flat_settings: ClassVar[bool] = False
    settings_start: ClassVar[str] = ""
    #: For an agent that loads code in place of settings, the file in `plugins/` that runs the hook.
    plugin: ClassVar[str] = ""
    #: Whether it starts hooks through PowerShell on Windows.
    uses_powershell: ClassVar[bool] = True
    #: Whether it starts each approved command through a script of ours, which verifies the command again.
    has_shell_prefix: ClassVar[bool] = False
    #: What the person must do once the hook is installed.
    next_step: ClassVar[str] = ""
    #: A glob for its transcripts, and a pattern for the lines in them that record a guarded call.
    transcripts: ClassVar[tuple[str, bytes] | None] = None

    def __init__(self, payload: Mapping[str, Any]) -> None:
        self.payload = payload
        self.phase = self.phases.get(self._field("hook_event_name"))
        self.session = self._field("session_id")
        #: The name of the agent's ledger. A sub-agent has its own.
        self.scope = ":".join(filter(None, (self.agent, self.session, str(payload.get("agent_id") or ""))))
        self.tool = self._field("tool_name") if self.phase in ("before", "after") else ""
        given = payload.get("tool_input")
        self.arguments: Mapping[str, Any] = given if isinstance(given, dict) else {}
        self.response: Any = payload.get("tool_response")
        #: The response if it is an object, or else an empty one.
        self.result: Mapping[str, Any] = self.response if isinstance(self.response, dict) else {}
        self.prompt = str(payload.get(self.prompt_field) or "") or None
        #: Whether the answer to this event can carry a note.
        self.takes_notes = True

    @classmethod
    def tools(cls) -> tuple[str, ...]:
        """The tools that the hook is installed for."""
        return (cls.shell, *cls.other_tools, *cls.file_tools)

    @classmethod
    def place(cls, path: str) -> str:
        """Where a path such as `user_settings` is on this machine."""
        for variable, start in cls.moved_by.items():
            if os.environ.get(variable) and path.startswith(start + "/"):
                path = os.environ[variable] + path.removeprefix(start)
                break
        return os.path.abspath(os.path.expanduser(path))

    @staticmethod
    def is_from_another_agent(payload: Mapping[str, Any]) -> bool:
        """Whether the payload comes from a program that reads this agent's settings, but has tools of its own."""
        return False

    def _field(self, name: str) -> str:
        if not isinstance(value := self.payload.get(name), str) or not value:
            raise Misuse(f"the hook's input has no '{name}'; is it installed for the right agent?")
        return value

    def text(self, name: str) -> str:
        """An argument that must be a text."""
        if not isinstance(value := self.arguments.get(name), str):
            raise Misuse(f"the argument '{name}' is missing or is not a text")
        return value

    @property
    def is_shell(self) -> bool:
        """Whether the call runs a shell line that can be analysed."""
        return self.tool == self.shell

    @property
    def command(self) -> str:
        """The call's command, in whatever language it is. It is empty if there is none."""
        return command if isinstance(command := self.arguments.get("command"), str) else ""

    @property
    def folder(self) -> str:
        """Where relative paths start."""
        inner = self.arguments.get(self.shell_folder) if self.is_shell else None
        return os.path.abspath(os.path.join(self._field("cwd"), inner or ""))

    def resolve(self, path: str) -> str:
        """The absolute path of the file that a file tool takes this argument to mean."""
        return os.path.join(self.folder, path)

    @property
    def call(self) -> str:
        """A name for the call that is the same in its before-hook and its after-hook."""
        if "tool_use_id" in self.payload:
            return self._field("tool_use_id")
        return digest(canonical([self.tool, self._identifying_arguments()]))

    def _identifying_arguments(self) -> object:
        return self.arguments

    @property
    def failed(self) -> bool:
        """Whether the tool reported an error."""
        return str(self.payload["hook_event_name"]).lower() == "posttoolusefailure"

    @property
    def in_background(self) -> bool:
        """Whether the command is still running as its after-hook fires."""
        return False

    def output(self) -> str | None:
        """The part of the result that the model sees. None for a whole file that is not shown as text."""
        text = self.payload.get("error", self.response) if self.failed else self.response
        return text if isinstance(text, str) else ""

    def relay_mark(self) -> int | None:
        """A mark to give to `relayed`, if the result goes to a script that shows the model what it likes."""
        return None

    def relayed(self, mark: int) -> str:
        """All that scripts have shown the model since the mark."""
        return ""

    def written_text(self) -> str | None:
        """The text that a file tool has written, before any formatter."""
        tool = self.file_tools.get(self.tool)
        return self.text(tool.content) if tool and tool.effect == "replace" and tool.content else None

    def plan(self, known: Collection[str]) -> Plan:
        """What the call does to files."""
        if self.is_shell:
            from stateguard_adapters.workspace.shell import analyse

            return analyse(self.text("command"), self.folder, known)
        tool = self.file_tools.get(self.tool)
        return Plan(self._accesses(tool) if tool else [], opaque=self.tool in self.other_tools)

    def _accesses(self, tool: FileTool) -> list[Access]:
        if tool.effect == "patch":
            return patch_accesses(self.text(tool.content), self.folder)
        path = self.resolve(self.text(tool.path))
        if tool.effect == "read":
            return [Access(path, "read", cuts=[tool.cut(self.arguments)])]
        if tool.effect == "edit":
            edits = tool.replacements(self.arguments)
            return [Access(path, "edit", edits=edits, apply=self._editor(edits))]
        return [Access(path, tool.effect, content=self.text(tool.content) if tool.content else None)]

    def _editor(self, edits: Sequence[Replacement]) -> Callable[[str], str | None] | None:
        """What the editing tool makes of a text, where that is more than a search and replace."""
        return None

    def turn(self, mark: str | None) -> str | None:
        """The model reply that made the call, given the mark that the latest "turn" event left."""
        return mark

    def still_running(self, call: str) -> bool:
        """Whether a call of an earlier turn, whose after-hook has not fired, may be running."""
        return False

    def denial(self, reason: str) -> dict[str, Any]:
        """The answer that stops the call. There is no answer that allows one: that would skip the person's prompt."""
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": decision}

    def note(self, for_model: str, for_person: str) -> dict[str, Any]:
        """The answer that tells something and decides nothing. Either text may be empty."""
        context = {"hookEventName": self.payload["hook_event_name"], "additionalContext": for_model}
        return filled(hookSpecificOutput=for_model and context, systemMessage=for_person)

    def printed(self, answer: Mapping[str, Any]) -> str:
        """An answer as it goes to the agent."""
        return json.dumps(answer)

    @classmethod
    def read_call(cls, path: str, first: int | None, last: int | None) -> str | None:
        """The call of its reading tool for these lines, counted from 1, or for the whole file. None if it has none."""
        for name, tool in cls.file_tools.items():
            if tool.effect == "read" and (lines := tool.lines(first, last) if first and last else {}) is not None:
                return f"{name} with {json.dumps({tool.path: path, **lines}, ensure_ascii=False)}"
        return None


def filled(**fields: object) -> dict[str, Any]:
    """An answer with those of the fields that are not empty."""
    return {name: value for name, value in fields.items() if value}


class PluginEvent(Event):
    """The event of an agent that has no command hooks, and loads a plugin of ours in their place.

    The payload comes from `plugins/run_hook.js`. Installed plugins outlive an upgrade, so its fields stay as they are.
    """

    phases: ClassVar = {**WITH_FAILURES, "BeforeModel": "turn"}

    def output(self) -> str | None:
        return None if self.payload.get("has_attachment") else super().output()
