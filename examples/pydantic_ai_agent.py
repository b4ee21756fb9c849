"""A person edits a file while a Pydantic AI agent waits for approval to overwrite it. Runs offline."""

import tempfile
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from stateguard_adapters.decorators import depends, shows
from stateguard_adapters.pydantic_ai import StateGuard


@shows("path")
def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


@depends("path", "replace", content="content")
def write_file(path: str, content: str) -> str:
    """Overwrite a file."""
    Path(path).write_text(content)
    return "Written."


notes = Path(tempfile.mkdtemp()) / "notes.md"
notes.write_text("size: small\n")

# The model reads and writes. Refused, it reads again and keeps the edit.
SCRIPT = [
    ("read_file", {"path": str(notes)}),
    ("write_file", {"path": str(notes), "content": "size: small\ncolour: red\n"}),
    ("read_file", {"path": str(notes)}),
    ("write_file", {"path": str(notes), "content": "size: large\ncolour: red\n"}),
]

replies = iter([*(ToolCallPart(name, args) for name, args in SCRIPT), TextPart("Done.")])
agent = Agent(
    FunctionModel(lambda messages, info: ModelResponse([next(replies)])),
    tools=[read_file, Tool(write_file, requires_approval=True)],
    output_type=[str, DeferredToolRequests],
    capabilities=[StateGuard()],
)

result = agent.run_sync("Add a colour to the notes.")
notes.write_text("size: large\n")  # the person's edit, made while approval waits
while isinstance(result.output, DeferredToolRequests):
    approvals = result.output.build_results(approve_all=True)
    result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=approvals)

for message in result.all_messages():
    for part in message.parts:
        if part.part_kind == "tool-return":
            print(f"> {part.content.strip()}\n")
print("The file now holds:", notes.read_text(), sep="\n")
