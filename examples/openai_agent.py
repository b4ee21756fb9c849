"""A person edits a file while an OpenAI Agents SDK agent waits for approval to overwrite it. Runs offline."""

import tempfile
from pathlib import Path
from uuid import uuid4

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from stateguard_adapters.decorators import depends, shows
from stateguard_adapters.openai_agents import protect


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

set_tracing_disabled(True)
replies = [[function_call(name, args, call_id=uuid4().hex)] for name, args in SCRIPT]
agent = Agent(
    name="editor",
    model=ScriptedModel([*replies, [assistant_message("Done.")]]),
    tools=[function_tool(read_file), function_tool(write_file, needs_approval=True)],
)
protect(agent)

result = Runner.run_sync(agent, "Add a colour to the notes.")
notes.write_text("size: large\n")  # the person's edit, made while approval waits
while result.interruptions:
    state = result.to_state()
    state.approve(result.interruptions[0])
    result = Runner.run_sync(agent, state)

for item in result.to_input_list():
    if item.get("type") == "function_call_output":
        print(f"> {item['output'].strip()}\n")
print("The file now holds:", notes.read_text(), sep="\n")
