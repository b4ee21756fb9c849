"""An agent's file tools, run through the tool-call guard with rules."""

import os
from pathlib import Path

from stateguard import Refusal
from stateguard.tools import Call, Rules, ToolGuard

RULES = """
[[rule]]
tool = "read"
shows = [{ file = "path", offset = "offset", limit = "limit", reply = "equals" }]
[[rule]]
tool = "write"
depends = [{ file = "path", effect = "replace", content = "text" }]
[[rule]]
tool = "edit"
depends = [{ file = "path", effect = "edit", old = "old", new = "new" }]
[[rule]]
tool = "append"
depends = [{ file = "path" }]
[[rule]]
tool = "delete"
depends = [{ file = "path", effect = "delete" }]
[[rule]]
tool = "move"
depends = [{ file = "path", effect = "move", to = "to" }]
[[rule]]
tool = "run"
depends = [{ file = "path", effect = "use" }]
"""


def read(path, offset=1, limit=None):
    return "".join(Path(path).read_text().splitlines(keepends=True)[offset - 1 :][:limit])


TOOLS = {
    "read": read,
    "write": lambda path, text: Path(path).write_text(text),
    "edit": lambda path, old, new: Path(path).write_text(read(path).replace(old, new, 1)),
    "append": lambda path, text: Path(path).write_text(read(path) + text),
    "delete": lambda path: os.unlink(path),
    "move": lambda path, to: os.rename(path, to),
    "run": read,
}


class Agent:
    def __init__(self, settings="", **options):
        self.events = []
        self.guard = ToolGuard(Rules.parse(settings + RULES), audit=self.events.append, **options)
        self.refusal = None

    def __call__(self, tool, path="a", *, turn=None, id=None, first=None, then=None, **arguments):
        """Make a call; `first` and `then` happen inside it, around the tool. Returns "ok" or why not."""
        try:
            with self.guard.run(Call(tool, {"path": path, **arguments}, turn=turn, id=id)) as running:
                if first:
                    first()
                result = TOOLS[tool](path, **arguments)
                running.text = result if isinstance(result, str) else None
                if then:
                    then()
        except Refusal as refusal:
            self.refusal = refusal
            return refusal.code
        except OSError:
            return "failed"
        return "ok"
