import asyncio
import json
from typing import Any

from google.adk import Agent, Runner
from google.adk.agents.run_config import RunConfig, StreamingMode, ToolThreadPoolConfig
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams, StreamableHTTPConnectionParams
from google.genai.types import Content, FunctionCall, FunctionResponse, Part
from mcp import StdioServerParameters

from stateguard_adapters.google_adk import StateGuard
from tests.support.frameworks.script import Chat

CONFIRM = "adk_request_confirmation"


class Scripted(BaseLlm):
    chat: Any

    async def generate_content_async(self, llm_request, stream=False):
        groups = llm_request.config.tools or ()
        self.chat.offered = [each.name for group in groups for each in group.function_declarations]
        for part in (part for content in llm_request.contents for part in content.parts):
            if answer := part.function_response:
                self.chat.hear(answer.id, _text(answer.response))
        calls = await asyncio.to_thread(self.chat.next_calls)
        parts = [Part(function_call=FunctionCall(id=c.id, name=c.tool, args=c.arguments)) for c in calls]
        yield LlmResponse(content=Content(role="model", parts=parts or [Part(text="done")]))


def _text(response):
    if isinstance(response.get("content"), list):
        return "\n".join(block["text"] for block in response["content"])
    return (
        next(iter(response.values()))
        if response.keys() in ({"result"}, {"error"})
        else json.dumps(response, default=str)
    )


class FrameworkChat(Chat):
    lacks = frozenset({"changing a pending call", "conversion of arguments"})
    #: By default ADK runs blocking tools one after the other, on its event loop.
    threads = True

    def build(self, tools, **options):
        tools = [FunctionTool(t, require_confirmation=t.__name__ in self.approve) if callable(t) else t for t in tools]
        if server := self.server:
            address = (
                StreamableHTTPConnectionParams(**server)
                if "url" in server
                else StdioConnectionParams(server_params=StdioServerParameters(**server), timeout=120)
            )
            asks = bool(self.approve) and (lambda **arguments: "value" in arguments)
            tools.append(McpToolset(connection_params=address, require_confirmation=asks))
        root = Agent(name="agent", model=Scripted(model="scripted", chat=self), tools=tools, **options)
        self.agent = App(name="app", root_agent=root, plugins=[StateGuard(**self.settings)] if self.guarded else [])

    def run(self, decision):
        asyncio.run(self.arun(decision))

    async def arun(self, decision):
        sessions, stored = SqliteSessionService(str(self.folder / "sessions.db")), self.folder / "pending.json"
        parts = [Part(text="go")]
        if decision:
            answer = {"confirmed": decision["approve"]}
            pending = json.loads(stored.read_text())
            parts = [
                Part(function_response=FunctionResponse(id=each, name=CONFIRM, response=answer)) for each in pending
            ]
        config = RunConfig(
            streaming_mode=StreamingMode.SSE if self.entry == "stream" else StreamingMode.NONE,
            tool_thread_pool_config=ToolThreadPoolConfig() if self.threads else None,
        )
        async with Runner(app=self.agent, session_service=sessions, auto_create_session=True) as runner:
            message = Content(role="user", parts=parts)
            events = [
                e async for e in runner.run_async(user_id="u", session_id="1", new_message=message, run_config=config)
            ]
        pending = [call.id for event in events for call in event.get_function_calls() if call.name == CONFIRM]
        self.paused = bool(pending)
        stored.write_text(json.dumps(pending))
