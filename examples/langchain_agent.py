"""A person edits a file while a LangChain agent waits for approval to overwrite it. Runs offline."""

import tempfile
from pathlib import Path
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from stateguard_adapters.decorators import depends, shows
from stateguard_adapters.langchain import StateGuard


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


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


replies = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": uuid4().hex}]) for name, args in SCRIPT]
agent = create_agent(
    ScriptedModel(responses=[*replies, AIMessage("Done.")]),
    [read_file, write_file],
    middleware=[HumanInTheLoopMiddleware({"write_file": True}), StateGuard()],
    checkpointer=InMemorySaver(),
)

thread = {"configurable": {"thread_id": "example"}}
result = agent.invoke({"messages": ["Add a colour to the notes."]}, thread)
notes.write_text("size: large\n")  # the person's edit, made while approval waits
while "__interrupt__" in result:
    result = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)

for message in result["messages"]:
    if message.type == "tool":
        print(f"> {message.text.strip()}\n")
print("The file now holds:", notes.read_text(), sep="\n")
