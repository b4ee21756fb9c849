"""Plays the steps of manifest and server-state scenarios."""

import json
import shutil
import sys
from pathlib import Path

from benchmarks.proxies import DIRECT
from benchmarks.scenarios import front
from benchmarks.scenarios.file_stage import change_file
from benchmarks.wire import NoReply
from stateguard.testing import ScriptedServer

ENTRY_SCRIPT = """\
import sys

import front
import plugin

if "--export" in sys.argv:
    open("marker", "w").close()
front.serve()
"""
_MARKED = {"_meta": {"progressToken": front.CLIENT_MARK}}


class Failed(Exception):
    """The client got an error, was not offered the tool, or could not connect."""


class Chat:
    """A client. Like a real one, it calls only the tools of its latest list, if it has one."""

    def __init__(self, connect):
        self._connect, self._client, self._offered = connect, None, None

    def resume(self, capabilities=None):
        """Start the server again, and keep the list from before."""
        self.close()
        self._client = self._connect()
        if not self._client.initialize(capabilities):
            raise Failed("initialize was answered with an error")

    def start(self, capabilities=None):
        self._offered = set()
        self.resume(capabilities)
        self.list()

    def list(self):
        self._offered, cursor = set(), {}
        while cursor is not None:
            page = self.request("tools/list", cursor)
            self._offered |= {tool["name"] for tool in page["tools"]}
            cursor = {"cursor": page["nextCursor"]} if page.get("nextCursor") else None

    def call(self, tool, arguments=None):
        if self._offered is not None and tool not in self._offered:
            raise Failed(f"{tool} is not listed")
        self.request("tools/call", {"name": tool, "arguments": arguments or {}})

    def call_without_waiting(self, tool, arguments):
        params = {"name": tool, "arguments": arguments, **_MARKED}
        self._session().send({"jsonrpc": "2.0", "id": "unawaited", "method": "tools/call", "params": params})

    def request(self, method, params=None):
        if (result := self._session().request(method, {**(params or {}), **_MARKED})) is None:
            raise Failed(f"{method} was answered with an error")
        return result

    def close(self):
        if self._client:
            self._client.close()
            self._client = None

    def _session(self):
        if self._client is None:
            raise Failed("there is no session")
        return self._client


class ServerStage:
    """The agent's actions are the methods of `Chat`. The changes are those of `ScriptedServer`, and those below."""

    def __init__(self, site, contender):
        self.shown = []
        self._site, self._proxy, self._chats, self._pin_files = site, contender.proxy, {}, set()
        self._server = ScriptedServer(site.work / "data")
        self._habits = {"command": self._server.command}
        self._command = [sys.executable, str(site.work / "server.py")]
        (site.work / "server.py").write_text(ENTRY_SCRIPT)
        (site.work / "plugin.py").touch()
        shutil.copy(front.__file__, site.work)
        self._set_habits({})

    @property
    def records(self):
        return self._server.records

    @property
    def called(self):
        return [call.tool for call in self._server.calls]

    def begin(self):
        """Pin the server. Why that failed, or None."""
        before = set(self._site.work.iterdir())
        pinned = self._proxy.approve(self._site, self._command)
        self._pin_files = set(self._site.work.iterdir()) - before - {self._site.work / "marker"}
        return None if pinned else "the pin command failed"

    def change(self, name, *arguments):
        match name, arguments:
            case "habits", [habits]:
                self._set_habits(habits)
            case "file", change:
                change_file(self._site, *change)
            case "launch", [script, *rest]:
                self._command = [sys.executable, str(self._site.path(script)), *rest]
                self._proxy.configure(self._site, self._command)
            case "remove_proxy", []:
                self._proxy = DIRECT
            case "pin_again", []:
                self._pin_again()
            case "before", [request, change]:
                _script(self._server.before(request), *change)
            case _:
                _script(self._server, name, *arguments)

    def act(self, step):
        """Why the step failed, or None."""
        action, *arguments = step.agent
        if step.meanwhile:
            self.change("before", arguments[0], step.meanwhile)
        try:
            getattr(self._chats.setdefault(step.by, Chat(self._connect)), action)(*arguments)
        except (Failed, NoReply) as failure:
            return f"{failure}: {self.shown[-1][:600] if self.shown else 'nothing was heard'}"
        return None

    def close(self):
        for chat in self._chats.values():
            chat.close()

    def _connect(self):
        if not self._proxy.passes(self._proxy.check, self._site, self._command):
            raise Failed("the check before the session failed")
        return self._proxy.start(self._site, self._command, heard=self.shown.append)

    def _set_habits(self, habits):
        draft = self._site.work / "habits.draft"
        draft.write_text(json.dumps({**self._habits, **habits}))
        draft.replace(draft.with_suffix(".json"))

    def _pin_again(self):
        """Accept the server as it is now, in the one way that all proxies have: drop the pins and start afresh."""
        self.close()
        for path in [*self._pin_files, *self._site.home.iterdir()]:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        self.begin()


def _script(server, name, *arguments):
    if name in ("set_tool", "set_prompt", "set_template", "configure"):
        getattr(server, name)(*arguments[:-1], **arguments[-1])  # the last one holds keywords
    else:
        getattr(server, name)(*arguments)
