import asyncio
import contextlib
import json
import sys
from pathlib import Path

import pytest
from agents import (
    Agent,
    AgentHooks,
    ApplyPatchTool,
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    Runner,
    SQLiteSession,
    apply_diff,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Filesystem
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from agents.testing import ScriptedModel, assistant_message
from pydantic import BaseModel

from stateguard import Misuse
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.decorators import depends
from stateguard_adapters.openai_agents import protect
from tests.support.frameworks import call
from tests.support.frameworks.notes import NOTES, REFUSED, by_hand, make_notes, read, write
from tests.support.frameworks.openai_agents_chat import FrameworkChat
from tests.support.frameworks.records import over_stdio
from tests.support.frameworks.shop import Shop, get, refund
from tests.support.frameworks.tools import RULES, file_tools

QUIET = RunConfig(tracing_disabled=True)


@pytest.fixture
def framework(workspace):
    make_notes()
    return "openai_agents"


def test_the_model_sees_the_same_schemas():
    plain, declared = ([function_tool(function) for function in file_tools(flag)] for flag in (False, True))
    assert [(t.description, t.params_json_schema) for t in plain] == [
        (t.description, t.params_json_schema) for t in declared
    ]


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_a_handoff_is_protected_and_keeps_the_ledger(new_chat, guarded, wrap):
    writer = new_chat(file_tools(guarded), guarded=False)
    writer.agent.name = "writer"
    writer.steps.append(write())
    new_chat(guarded=guarded, handoffs=[wrap(writer.agent)]).say(read(), by_hand(), call("transfer_to_writer"))
    assert not writer.steps
    assert NOTES.read_text() == ("by hand\n" if guarded else "stale\n")


def test_an_agent_used_as_a_tool_has_its_own_ledger_and_approvals(new_chat):
    helper = new_chat(file_tools(), guarded=False, approve=["write_file"])
    helper.steps.extend([read(), write()])
    parent = new_chat([*file_tools(), helper.agent.as_tool("helper", "Helps.")])
    parent.say(read(), by_hand(), call("helper", input="go"), write())
    assert parent.paused
    by_hand("again\n")()
    helper.steps.append(read())
    assert REFUSED in parent.resume()[-1]
    assert [REFUSED in reply for reply in helper.replies.values()] == [False, True, False]
    assert NOTES.read_text() == "again\n"


def test_a_clone_stays_protected_and_the_agents_own_hooks_still_run(new_chat):
    events = []

    class Recorder(AgentHooks):
        async def on_llm_end(self, context, agent, response):
            events.append("reply")

        async def on_tool_end(self, context, agent, tool, result):
            events.append(tool.name)

    chat = new_chat()
    chat.agent = chat.agent.clone(hooks=Recorder())
    assert REFUSED in chat.say(read(), by_hand(), write())[1]
    assert events == ["reply", "read_file", "reply", "write_file", "reply"]


def test_a_history_passed_by_hand_keeps_the_ledger(new_chat):
    chat = new_chat()
    chat.steps.append(read())
    history = Runner.run_sync(chat.agent, "go", run_config=QUIET).to_input_list()
    chat.steps.extend([by_hand(), write()])
    Runner.run_sync(chat.agent, [*history, {"role": "user", "content": "go on"}], run_config=QUIET)
    assert NOTES.read_text() == "by hand\n" and not chat.steps


@pytest.mark.parametrize("entry", ["sync", "stream"])
@pytest.mark.parametrize("link", ["previous_response_id", "conversation_id"])
def test_a_history_that_the_provider_keeps_has_one_ledger(new_chat, guarded, entry, link):
    def say(chat, *steps):
        name = getattr(chat, "response_id", None) if link == "previous_response_id" else f"conv_{id(chat)}"
        chat.options |= {"session": None, link: name}
        return chat.say(*steps)

    first, second = (new_chat(guarded=guarded, entry=entry) for _ in range(2))
    say(first, read())
    say(first, by_hand())  # a message that is answered with no call
    say(second, read())
    say(first, write())
    assert NOTES.read_text() == ("by hand\n" if guarded else "stale\n")
    assert say(first, read(), write(content="merged\n"))[1] == "written"


@pytest.mark.parametrize("compacted", [True, False], ids=["compacted", "cleared"])
def test_a_compacted_session_keeps_its_ledger_and_a_cleared_one_does_not(new_chat, compacted):
    chat = new_chat()
    chat.say(read(), by_hand())
    asyncio.run(chat.options["session"].clear_session())
    if compacted:
        asyncio.run(chat.options["session"].add_items([{"type": "compaction", "encrypted_content": "..."}]))
    assert ("has changed since" if compacted else "you have not read") in chat.say(write())[0]


def test_a_tool_shared_with_an_unprotected_agent_is_left_as_it_was(new_chat):
    shared = [function_tool(function) for function in file_tools(False)]
    assert REFUSED in new_chat(shared, guard=ToolGuard(Rules.parse(RULES))).say(read(), by_hand(), write())[1]
    assert new_chat(shared, guarded=False).say(read(), by_hand("again\n"), write())[1] == "written"


def test_the_sdk_still_asks_when_validation_changes_what_the_policy_would_see(new_chat):
    @depends("path", "use")
    def pay(path: str, amount: int) -> str:
        return "paid"

    async def is_large(context, arguments, call_id):
        return arguments["amount"] == 1000

    chat = new_chat([function_tool(pay, needs_approval=is_large)])
    assert chat.say(call("pay", path=str(NOTES), amount=1)) == ["paid"]
    chat.say(call("pay", path=str(NOTES), amount="1000"))
    by_hand()()
    assert chat.paused and "since approval was asked" in chat.resume()[0]


def test_a_refusal_reaches_the_model_despite_an_output_schema_or_an_error_function(new_chat):
    class Receipt(BaseModel):
        size: int

    @function_tool(output_type=Receipt, failure_error_function=None)
    @depends("path", "replace", content="content")
    def write_file(path: str, content: str):
        return Receipt(size=len(content))

    assert REFUSED in new_chat([file_tools()[0], write_file]).say(read(), by_hand(), write())[1]


def test_a_tool_that_raises_is_not_believed(new_chat):
    def write_file(path: str, content: str) -> str:
        if content == "stale\n":
            raise OSError("disk full")
        return "written"

    chat = new_chat([file_tools(False)[0], write_file], guard=ToolGuard(Rules.parse(RULES)))
    assert chat.say(read(), write(), write(content="x"))[2] == "written"


def test_a_hand_built_tool_is_guarded_by_its_rule(new_chat):
    async def invoke(context, arguments):
        return Path(json.loads(arguments)["path"]).write_text("stale\n")

    built = FunctionTool("write_file", "Write.", function_tool(file_tools(False)[1]).params_json_schema, invoke)
    chat = new_chat([file_tools(False)[0], built], guard=ToolGuard(Rules.parse(RULES)))
    assert REFUSED in chat.say(read(), by_hand(), write())[1]


async def test_a_rule_guards_the_tools_of_an_mcp_server(new_chat, guarded):
    launch = {
        "command": sys.executable,
        "args": ["-m", "tests.support.frameworks.mcp_files"],
        "env": {"PYTHONPATH": str(Path(__file__).parents[3])},
    }
    guard = ToolGuard(Rules.parse(RULES.replace("[[rule]]", '[[rule]]\nserver = "files"')))
    asks = {"write_file": "always"}
    async with MCPServerStdio(launch, name="files", client_session_timeout_seconds=120, require_approval=asks) as files:
        chat = new_chat([], guarded=guarded, guard=guard, mcp_servers=[files], entry="async")
        chat.steps.extend([read(), write()])
        await chat.arun(None)
        by_hand()()
        await chat.arun({"approve": True})
    assert NOTES.read_text() == ("by hand\n" if guarded else "stale\n")


class Editor:
    def create_file(self, operation):
        (NOTES.parent / operation.path).write_text(apply_diff("", operation.diff, "create"))

    def update_file(self, operation):
        file = NOTES.parent / operation.path
        file.write_text(apply_diff(file.read_text(), operation.diff))

    async def delete_file(self, operation):
        await asyncio.to_thread((NOTES.parent / operation.path).unlink)


def patch(kind, diff=None):
    return call(
        "apply_patch", operation={"type": f"{kind}_file", "path": "notes.md"} | ({"diff": diff} if diff else {})
    )


@pytest.mark.parametrize("operation", [("create", "+new\n"), ("update", "@@\n-one\n+1\n"), ("delete",)], ids=repr)
def test_apply_patch_is_bound_to_its_approval(new_chat, guarded, operation):
    chat = new_chat([ApplyPatchTool(Editor(), needs_approval=True)], guarded=guarded, root="work")
    if operation[0] == "create":
        NOTES.unlink()
    chat.say(patch(*operation))
    by_hand("one\nby hand\n")()
    chat.resume()
    assert (NOTES.exists() and NOTES.read_text() == "one\nby hand\n") == guarded


def test_apply_patch_passes_beside_a_change_and_names_the_tool_that_reads(new_chat):
    chat = new_chat([file_tools()[0], ApplyPatchTool(Editor())], root="work")
    replies = chat.say(
        read(), by_hand("one\ntwo\nTHREE\n"), patch("update", "@@\n-one\n+1\n two\n"), patch("create", "+x\n")
    )
    assert NOTES.read_text() == "1\ntwo\nTHREE\n"
    assert "Read all of notes.md with read_file." in replies[2]
    assert REFUSED not in str(chat.say(read(), patch("create", "+x\n"), patch("update", "-x\n+y\n"), patch("delete")))


def test_apply_patch_does_not_trap_an_agent_that_reads_through_a_shell(new_chat):
    chat = new_chat([ApplyPatchTool(Editor())], root="work")
    chat.say(patch("create", "+x=1\n"), by_hand("x = 1\n"), patch("update", "-x = 1\n+x = 2\n"))
    assert NOTES.read_text() == "x = 2\n"


def test_apply_patch_needs_to_be_told_its_folder():
    with pytest.raises(Misuse, match="root=FOLDER"):
        protect(Agent("agent", tools=[ApplyPatchTool(Editor())]))


async def test_a_local_sandboxs_patch_is_refused_whole(new_chat, guarded):
    def ask_first(tools):
        tools.apply_patch.needs_approval = True

    text = "*** Begin Patch\n*** Add File: new.md\n+new\n*** Delete File: notes.md\n*** End Patch\n"
    session = await UnixLocalSandboxClient().create(manifest=Manifest(root=str(NOTES.parent.absolute())))
    async with session:
        options = {
            "capabilities": [Filesystem(configure_tools=ask_first)],
            "sandbox": SandboxRunConfig(session=session),
        }
        chat = new_chat([], guarded=guarded, make=SandboxAgent, entry="async", **options)
        chat.steps.append(call("apply_patch", patch=text))
        await chat.arun(None)
        by_hand()()
        await chat.arun({"approve": True})
        assert (NOTES.exists(), Path("work/new.md").exists()) == (guarded, not guarded)


@pytest.mark.parametrize("known_by", ["session", "id"])
def test_a_history_trimmed_to_its_last_message_keeps_its_ledger(new_chat, monkeypatch, known_by):
    message = assistant_message(
        "Shall I write it?", item_id="__fake_id__" if known_by == "session" else "msg_" + "7" * 32
    )
    monkeypatch.setattr("tests.support.frameworks.openai_agents_chat.assistant_message", lambda _: message)
    chat = new_chat()
    chat.say(read(), by_hand())
    last = asyncio.run(chat.options["session"].get_items(limit=1))
    chat.options["session"] = SQLiteSession("chat" if known_by == "session" else "another")
    asyncio.run(chat.options["session"].add_items(last))
    assert REFUSED in chat.say(write())[0]


def test_runs_that_share_a_context_do_not_vouch_for_each_other(new_chat):
    one, other = new_chat(), new_chat()
    one.options["context"] = other.options["context"] = RunContextWrapper(None)
    one.say(read(), by_hand())
    other.say(read())
    assert REFUSED in one.say(write())[0]


def test_a_state_that_stays_in_memory_resumes(new_chat):
    chat = new_chat(approve=["write_file"])
    chat.steps.extend([read(), write(), read(), write()])
    result = Runner.run_sync(chat.agent, "go", **chat.options)
    by_hand()()
    while result.interruptions:
        state = result.to_state()
        state.approve(result.interruptions[0])
        result = Runner.run_sync(chat.agent, state, **chat.options)
    assert [REFUSED in reply for reply in chat.replies.values()] == [False, True, False, False]


def support_desk(folder, shop, guarded, link, approve=False):
    """A triage agent that can only read, and a billing agent that can only pay."""

    def make(model, **given):
        tools = [function_tool(*shop.tools("refund"), needs_approval=approve)]
        billing = Agent(name="billing", model=model, tools=tools)
        if link == "handoff":
            return Agent(**given, model=model, handoffs=[billing])
        given["tools"].append(billing.as_tool("transfer_to_billing", "Ask billing."))
        return Agent(**given, model=model)

    return FrameworkChat(folder, shop.tools("get_order"), guarded=guarded, make=make, entry="async")


@pytest.mark.parametrize("link", ["handoff", "tool"])
def test_a_triage_agents_read_obliges_the_agent_that_refunds(workspace, guarded, link):
    chat = support_desk(workspace / "chat", shop := Shop(), guarded, link)
    transfer = call("transfer_to_billing", **({"input": "Refund A-101."} if link == "tool" else {}))
    chat.say(get(), transfer, shop.colleague_refunds, refund())
    assert shop.refunds == (1 if guarded else 2)


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
def test_a_read_before_a_handoff_counts_on_another_machine(workspace, monkeypatch, changed):
    shop = Shop()
    support_desk(workspace / "chat", shop, True, "handoff", True).say(get(), call("transfer_to_billing"), refund())
    if changed:
        shop.colleague_refunds()
    monkeypatch.setenv("STATEGUARD_HOME", str(workspace / "another machine"))
    reply = support_desk(workspace / "chat", shop, True, "handoff", True).resume()[-1]
    assert shop.refunds == 1 and ("3917" in reply) == changed


@pytest.mark.parametrize("named", ["read_record", "read_recrod"])
async def test_a_named_read_is_looked_for_on_the_servers_of_the_agents_that_are_handed_to(workspace, named):
    async with MCPServerStdio(over_stdio(workspace), client_session_timeout_seconds=120) as server:
        clerk, model = Agent(name="clerk", mcp_servers=[server]), ScriptedModel([[assistant_message("done")]])
        agent = protect(Agent(name="agent", model=model, handoffs=[clerk]), reads=[named])
        with contextlib.nullcontext() if named == "read_record" else pytest.raises(Misuse, match="'read_record'"):
            await Runner.run(agent, "go", run_config=QUIET)
    assert len(model.calls) == (named == "read_record")
