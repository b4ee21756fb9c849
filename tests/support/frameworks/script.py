"""What a scripted conversation is, whichever framework runs it."""

import asyncio
import uuid
from collections import deque
from typing import NamedTuple


class ScriptedCall(NamedTuple):
    tool: str
    arguments: dict
    id: str


def call(tool, /, **arguments):
    return ScriptedCall(tool, arguments, f"call_{uuid.uuid4().hex}")


class Chat:
    """One conversation. All that a pause needs is kept in `folder`, so another process can resume it.

    A step of a script is a call, a list of calls made in one turn, or a function that runs between turns.
    `entry` is the framework's entry point: sync, async or stream. `server` is the `url`, or the `command` and `args`,
    of an MCP server for the framework's own client. `options` go to the framework's agent.
    """

    #: What the framework cannot do, of the things that some scenarios need.
    lacks = frozenset()

    def __init__(self, folder, tools, *, guarded=True, approve=(), entry="sync", server=None, **options):
        folder.mkdir(exist_ok=True)
        self.folder, self.guarded, self.approve, self.entry = folder, guarded, set(approve), entry
        self.server = server
        self.settings = {
            name: options.pop(name) for name in ("guard", "reads", "store", "root", "mcp") if name in options
        }
        #: The names of the tools that the model was last offered.
        self.offered = []
        #: What the model was told of each call, by id.
        self.replies = {}
        self.paused = False
        self.steps = deque()
        self.build(tools, **options)

    def say(self, *steps):
        """Send a user message. Returns what the model was told of each call that was answered."""
        return self._play(steps, None)

    def resume(self, *steps, approve=True, arguments=None):
        """Answer the pending approval, perhaps with other arguments. Returns the replies since."""
        return self._play(steps, {"approve": approve, "arguments": arguments})

    def close(self):
        pass

    def next_calls(self):
        while self.steps and callable(self.steps[0]):
            self.steps.popleft()()
        step = self.steps.popleft() if self.steps else []
        return step if isinstance(step, list) else [step]

    def _play(self, steps, decision):
        self.steps.extend(steps)
        earlier = set(self.replies) | self.answered()
        if self.entry == "sync":
            self.run(decision)
        else:
            asyncio.run(self.arun(decision))
        return [text for name, text in self.replies.items() if name not in earlier]

    def answered(self):
        record = self.folder / "answered"
        return set(record.read_text().split()) if record.exists() else set()

    def hear(self, call_id, text):
        self.replies[call_id] = str(text)
        (self.folder / "answered").write_text(" ".join(self.answered() | {call_id}))
