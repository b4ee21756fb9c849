import asyncio
import json
import uuid
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_args

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend
from deepagents.middleware import FilesystemMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, ToolRetryMiddleware, wrap_tool_call
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_anthropic.middleware import FilesystemClaudeMemoryMiddleware, FilesystemClaudeTextEditorMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from stateguard import Misuse
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.decorators import depends, shows
from stateguard_adapters.langchain import StateGuard
from tests.support.frameworks import call
from tests.support.frameworks.langchain_chat import FrameworkChat, Model
from tests.support.frameworks.notes import NOTES, REFUSED, by_hand, make_notes, read, write
from tests.support.frameworks.shop import Shop, get, refund, update
from tests.support.frameworks.tools import RULES, file_tools


@pytest.fixture
def framework(workspace):
    make_notes()
    return "langchain"


def test_the_model_sees_the_same_schemas():
    schemas = [
        [tool(f, parse_docstring=False).tool_call_schema.model_json_schema() for f in file_tools(d)] for d in (0, 1)
    ]
    assert schemas[0] == schemas[1]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("guard_first", [False, True])
@pytest.mark.parametrize("declared", [False, True], ids=["rules", "decorators"])
def test_the_final_call_is_verified_in_any_order_of_middleware(new_chat, mode, guard_first, declared):
    options = {"guard": ToolGuard(Rules.parse("" if declared else RULES)), "guard_first": guard_first, "mode": mode}
    chat = new_chat(file_tools(declared), approve=["run_script", "write_file"], **options)
    Path("job.sh").write_text("echo one\n")
    # Only in a batch may the approver swap the tool as well as its arguments.
    chat.say(read(), call("run_script", path="job.sh") if mode == "batched" else write(path="other.md"))
    by_hand()()
    swapped = {"tool": "write_file", "path": str(NOTES), "content": "stale\n"}
    assert "stateguard refused write_file" in chat.resume(call("run_script", path="job.sh"), arguments=swapped)[0]
    Path("job.sh").write_text("echo two\n")
    assert "since approval was asked" in chat.resume()[0]


@pytest.mark.parametrize("entry", ["sync", "async"])
def test_an_interrupt_inside_a_tool_unlocks_and_binds(new_chat, guarded, entry):
    def remove(path: str, runtime: ToolRuntime) -> str:
        """Ask, then delete."""
        if interrupt("Sure?"):
            Path(path).unlink()
        return "done"

    chat = new_chat([depends("path", "delete")(remove) if guarded else remove], guarded=guarded, entry=entry)
    chat.say(call("remove", path=str(NOTES)))
    assert new_chat(guard=ToolGuard(Rules.parse("lock_timeout = 0"))).say(read(), write())[1] == "written"
    chat.resume()
    assert NOTES.exists() == guarded


@pytest.mark.parametrize("place", ["before", "after"])
def test_each_retry_is_verified(new_chat, place):
    attempts = []

    def write_file(path: str, content: str) -> str:
        """Fail while a person edits."""
        attempts.append(by_hand()())
        raise OSError("busy")

    retry = {place: [ToolRetryMiddleware(initial_delay=0, jitter=False)]}
    chat = new_chat([file_tools(False)[0], write_file], guard=ToolGuard(Rules.parse(RULES)), **retry)
    assert REFUSED in chat.say(read(), write())[1]
    assert len(attempts) == 1


def test_with_no_thread_a_conversation_is_known_by_its_history(new_chat):
    first, second = new_chat(thread=None), new_chat(thread=None)
    first.say(read())
    by_hand()()
    second.say(read())
    assert REFUSED in first.say(write())[0]
    assert second.say(write()) == ["written"]


def test_histories_that_cannot_be_told_apart_cause_a_warning(new_chat):
    new_chat(thread=None).say(read()._replace(id="call_0"))
    with pytest.warns(RuntimeWarning, match="cannot be told apart"):
        new_chat(thread=None).say(read()._replace(id="call_0"))


def test_call_ids_that_repeat_in_every_turn_do_not_trap_the_model(new_chat):
    steps = [read(), by_hand(), write(), read(), write(content="one\n"), write(content="two\n")]
    chat = new_chat()
    for step in steps:
        step() if callable(step) else chat.say(step._replace(id="call_0"))
    assert NOTES.read_text() == "two\n"


def test_two_agents_in_one_graph_and_thread_have_their_own_ledgers(new_chat):
    first, second = new_chat(), new_chat()

    def both(state):
        history = first.agent.invoke({"messages": ["go"]})["messages"]
        by_hand()()
        second.agent.invoke({"messages": ["go"]})
        first.steps.append(write())
        first.agent.invoke({"messages": [*history, "go on"]})

    first.steps.append(read())
    second.steps.append(read())
    graph = StateGraph(MessagesState).add_node(both).add_edge(START, "both").compile()
    graph.invoke({"messages": []}, {"configurable": {"thread_id": uuid.uuid4().hex}})
    assert NOTES.read_text() == "by hand\n" and REFUSED in list(first.replies.values())[-1]


def test_a_tool_class_can_be_decorated(new_chat):
    class Remove(BaseTool):
        name: str = "remove"
        description: str = "Delete a file."
        folder: Path

        @depends(lambda self, name: self.folder / name, "delete")
        def _run(self, name: str) -> str:
            return "deleted"

    chat = new_chat([Remove(folder=NOTES.parent)], approve=["remove"])
    chat.say(call("remove", name="notes.md"))
    by_hand()()
    assert "since approval was asked" in chat.resume()[0]


BACKENDS = {
    "virtual": lambda: (FilesystemBackend("work"), "/notes.md"),
    "real": lambda: (FilesystemBackend("work", virtual_mode=False), str(NOTES.absolute())),
    "routed": lambda: (CompositeBackend(StateBackend(), {"/disk/": FilesystemBackend("work")}), "/disk/notes.md"),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_deep_agents_keep_an_edit_made_during_approval(new_chat, guarded, backend):
    backend, path = BACKENDS[backend]()
    make = partial(create_deep_agent, backend=backend, interrupt_on={"write_file": True})
    chat = new_chat([], guarded=guarded, make=make, entry="async")
    chat.say(call("read_file", file_path=path), call("write_file", file_path=path, content="stale\n"))
    by_hand()()
    [reply] = chat.resume(call("read_file", file_path=path), call("write_file", file_path=path, content="new\n"))[:1]
    assert NOTES.read_text() == ("by hand\n" if guarded else "stale\n")
    assert (f"Read all of {path}." in reply) == guarded
    chat.resume()
    assert NOTES.read_text() == "new\n"


def test_deep_agents_edits_deletes_and_partial_reads(new_chat):
    chat = new_chat([], before=[FilesystemMiddleware(backend=FilesystemBackend("work"))])
    look, remove = partial(call, "read_file", file_path="/notes.md"), partial(call, "delete", file_path="notes.md")
    edit = call("edit_file", file_path="/notes.md", old_string="one", new_string="1")
    replies = chat.say(look(), by_hand("one\ntwo\nTHREE\n"), edit, look(limit=2), look(limit=0), remove())
    assert [REFUSED in reply for reply in replies] == [False, False, False, False, True]
    assert NOTES.read_text() == "1\ntwo\nTHREE\n"
    chat.say(look(offset=2), remove())
    assert not NOTES.exists()


def test_a_deep_agents_read_that_is_cut_by_size_clears_nothing_beyond_the_cut(new_chat):
    text = "".join(f"{number} {'x' * 200}\n" for number in range(50))
    NOTES.write_text(text)
    files = FilesystemMiddleware(backend=FilesystemBackend("work"), tool_token_limit_before_evict=500)
    look = partial(call, "read_file", file_path="/notes.md")
    put = call("write_file", file_path="/notes.md", content="stale\n")
    replies = new_chat([], before=[files]).say(look(), by_hand(text + "last\n"), look(), put)
    assert "truncated" in replies[1] and REFUSED in replies[2]


def test_files_that_deep_agents_keep_in_state_or_reject_are_left_to_them(new_chat):
    events = []
    backend = CompositeBackend(StateBackend(), {"/disk/": FilesystemBackend("work")})
    chat = new_chat([], before=[FilesystemMiddleware(backend=backend)], guard=ToolGuard(audit=events.append))
    replies = chat.say(
        *(call("write_file", file_path=path, content="x") for path in ("/scratch.md", "/disk/../secret"))
    )
    assert "Error" not in replies[0] and "Error" in replies[1]
    assert events == []


def test_a_deep_agents_sub_agent_has_its_own_ledger(new_chat):
    helper = new_chat()
    look = partial(call, "read_file", file_path="/notes.md")
    helper.steps.append(look())
    spec = {"name": "helper", "description": "Looks.", "system_prompt": "Look.", "model": Model(chat=helper)}
    subagents = [spec | {"middleware": [StateGuard()]}]
    chat = new_chat([], make=partial(create_deep_agent, backend=FilesystemBackend("work"), subagents=subagents))
    task = call("task", description="look", subagent_type="helper")
    replies = chat.say(look(), by_hand(), task, call("write_file", file_path="/notes.md", content="stale\n"))
    assert "by hand" in next(iter(helper.replies.values())) and REFUSED in replies[2]


@pytest.mark.parametrize("entry", ["sync", "async"])
def test_the_default_sub_agent_of_deep_agents_keeps_an_edit_made_during_approval(new_chat, guarded, entry):
    make = partial(create_deep_agent, backend=FilesystemBackend("work"), interrupt_on={"write_file": True})
    look, put = (partial(call, name, file_path="/notes.md") for name in ("read_file", "write_file"))
    chat = new_chat([], guarded=guarded, make=make, entry=entry)
    chat.say(call("task", description="write", subagent_type="general-purpose"), look(), put(content="stale\n"))
    by_hand()()
    # The resumed run has no part of the first in memory.
    chat = type(chat)(chat.folder, [], guarded=guarded, make=make, entry=entry)
    chat.resume(look(), put(content="merged\n"))
    assert NOTES.read_text() == ("by hand\n" if guarded else "stale\n")
    chat.resume()
    assert NOTES.read_text() == "merged\n" and not chat.paused


@pytest.mark.parametrize("kind", ["declared", "compiled"])
def test_a_sub_agent_without_the_middleware_does_not_read_for_its_parent(new_chat, kind):
    helper = new_chat(file_tools(), guarded=False)
    helper.steps.append(read())
    spec = {"name": "helper", "description": "Looks."}
    spec |= {"runnable": helper.agent} if kind == "compiled" else {"model": Model(chat=helper)}
    chat = new_chat(make=partial(create_deep_agent, subagents=[spec]))
    replies = chat.say(read(), by_hand(), call("task", description="look", subagent_type="helper"), write())
    assert list(helper.replies.values()) == ["by hand\n"]
    assert REFUSED in replies[2] and NOTES.read_text() == "by hand\n"


def test_deep_agents_do_not_delete_a_folder_with_an_unseen_edit(new_chat, guarded):
    backend = FilesystemBackend(".", virtual_mode=True)  # so that the path below is inside the test's folder
    chat = new_chat([], guarded=guarded, before=[FilesystemMiddleware(backend=backend)])
    look, remove = partial(call, "read_file", file_path="/work/notes.md"), partial(call, "delete", file_path="/work")
    chat.say(look(), by_hand(), remove())
    assert NOTES.exists() == guarded
    chat.say(look(), remove())
    assert not NOTES.exists()


COMMANDS = {
    "create": {"file_text": "new"},
    "str_replace": {"old_str": "two", "new_str": "2"},
    "insert": {"insert_line": 1, "new_str": "new"},
    "delete": {},
    "rename": {"new_path": "/moved.md"},
}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_of_the_claude_text_editor_verifies_first(new_chat, guarded, command):
    chat = new_chat([], guarded=guarded, before=[FilesystemClaudeTextEditorMiddleware(root_path="work")])
    editor = partial(call, "str_replace_based_edit_tool", path="/notes.md")
    changed = "one\ntwo, by hand\n"

    def intact():
        return NOTES.exists() and NOTES.read_text() == changed

    chat.say(editor(command="view"), by_hand(changed), editor(command=command, **COMMANDS[command]))
    assert intact() == guarded
    chat.say(editor(command="view"), editor(command=command, **COMMANDS[command]))
    assert not intact()


def test_the_claude_memory_tools_own_writes_and_errors_raise_no_alarm(new_chat):
    chat = new_chat([], before=[FilesystemClaudeMemoryMiddleware(root_path="work")])
    memory = partial(call, "memory", path="/memories/a.md")
    replies = chat.say(
        memory(command="create", file_text="one"),
        memory(command="str_replace", old_str="absent", new_str="x"),
        memory(command="insert", insert_line=1, new_str="two"),
        memory(command="create", file_text="three"),
        lambda: Path("work/memories/a.md").write_text("by hand\n"),
        memory(command="delete"),
    )
    assert [REFUSED in reply for reply in replies] == [False, False, False, False, True]


@pytest.mark.parametrize("entry", ["sync", "stream"])
def test_a_history_trimmed_to_its_last_message_keeps_its_ledger(new_chat, entry):
    chat = new_chat(thread=None, entry=entry)
    for steps in ([read(), by_hand()], []):
        chat.say(*steps)
        chat.history = chat.history[-1:]
    assert REFUSED in chat.say(write())[0]


@pytest.mark.parametrize("thread", ["1", None])
def test_a_summarised_history_keeps_its_ledger(new_chat, thread):
    model = FakeListChatModel(responses=["A summary."])
    chat = new_chat(
        thread=thread, before=[SummarizationMiddleware(model, trigger=("messages", 3), keep=("messages", 1))]
    )
    chat.say(read(), by_hand())
    chat.say()
    assert REFUSED in chat.say(write())[0]


def test_the_state_type_lets_type_checkers_list_it_with_other_middleware():
    assert get_args(StateGuard.__orig_bases__[0]) == (Any, Any, Any)


def test_an_artifact_is_neither_compared_nor_shown(workspace):
    shop, scores = Shop(), iter(range(9000, 9100))

    @tool(response_format="content_and_artifact")
    def get_order(order_id: str) -> tuple:
        """Look an order up."""
        return shop.tools("get_order")[0](order_id), {"fraud_score": next(scores)}

    chat = FrameworkChat(workspace / "chat", [get_order, *shop.tools("refund", "update_order")])
    replies = chat.say(get(), update("2 New Street"), shop.colleague_refunds, refund())
    assert replies[1] == "Updated." and "3917" in replies[2] and "fraud" not in replies[2] and shop.refunds == 1


def test_of_a_command_only_the_text_of_its_message_is_compared(workspace):
    shop = Shop()

    def get_order(order_id: str, runtime: ToolRuntime, state: Annotated[dict, InjectedState]) -> Command:
        """Look an order up."""
        text = json.dumps(shop.tools("get_order")[0](order_id))
        return Command(update={"messages": [ToolMessage(text, tool_call_id=runtime.tool_call_id, id=uuid.uuid4().hex)]})

    chat = FrameworkChat(workspace / "chat", [get_order, *shop.tools("refund", "update_order")])
    replies = chat.say(get(), update("2 New Street"), shop.colleague_refunds, refund())
    assert replies[1] == "Updated." and "3917" in replies[2] and shop.refunds == 1
    assert 'Call get_order with {"order_id": "A-101"}.' in replies[2]


@pytest.mark.parametrize("thread", ["1", None])
def test_a_graph_around_a_tool_node_is_guarded(workspace, guarded, thread):
    def make(model, tools, middleware):
        hooks = {"wrap_tool_call": middleware[0].wrap_tool_call} if middleware else {}
        graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools, **hooks))
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        return (
            graph.add_edge(START, "model")
            .add_conditional_edges("model", tools_condition)
            .add_edge("tools", "model")
            .compile()
        )

    shop = Shop()
    chat = FrameworkChat(workspace / "chat", shop.tools(), guarded=guarded, make=make, thread=thread)
    assert chat.say(get(), update("2 New Street"), update("3 Third Street"))[1:] == ["Updated."] * 2
    chat.say(shop.colleague_refunds, refund())
    assert shop.refunds == (1 if guarded else 2)


@pytest.mark.parametrize("damage", ["cut", "edited", "forged"])
def test_a_history_that_was_changed_does_not_outweigh_the_ledger(workspace, damage):
    chat = FrameworkChat(workspace / "chat", (shop := Shop()).tools(), thread=None)
    chat.say(get(), get("A-102"))
    shop.colleague_refunds()
    asked, answer = chat.history[1:3]
    if damage == "cut":
        del chat.history[1:3]
    else:
        answer.content = json.dumps(shop.tools("get_order")[0]("A-101"))
    if damage == "forged":
        asked.tool_calls[0]["id"] = answer.tool_call_id = get().id
    assert "3917" in chat.say(refund())[-1] and shop.refunds == 1


def test_a_deep_agents_sub_agent_reads_with_a_named_tool_and_its_parent_is_obliged(workspace):
    shop = Shop()
    clerk = {"name": "clerk", "description": "Looks up.", "system_prompt": "Look.", "tools": shop.tools("order_facts")}
    make = partial(create_deep_agent, subagents=[clerk])
    chat = FrameworkChat(workspace / "chat", shop.tools("refund"), make=make, reads=["order_facts"])
    task = call("task", description="look", subagent_type="clerk")
    reply = chat.say(task, call("order_facts", order_id="A-101"), [], shop.colleague_refunds, refund())[-1]
    assert "refunded_cents" in reply and shop.refunds == 1


def test_a_named_read_that_no_deep_agents_sub_agent_has_is_an_error(workspace):
    shop = Shop()
    clerk = {"name": "clerk", "description": "Looks up.", "system_prompt": "Look.", "tools": shop.tools("order_facts")}
    make = partial(create_deep_agent, subagents=[clerk])
    with pytest.raises(Misuse, match=r"reads names 'order_fact'.*'order_facts'"):
        FrameworkChat(workspace / "chat", shop.tools("refund"), make=make, reads=["order_fact"]).say(refund())
    assert shop.refunds == 0


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
def test_a_deep_agents_read_counts_on_another_machine(new_chat, workspace, monkeypatch, changed):
    files = {"before": [FilesystemMiddleware(backend=FilesystemBackend("work"))]}
    (chat := new_chat([], **files)).say(call("read_file", file_path="/notes.md"))
    if changed:
        by_hand("one, by hand\n")()
    monkeypatch.setenv("STATEGUARD_HOME", str(workspace / "another machine"))
    [reply] = FrameworkChat(chat.folder, [], **files).say(call("write_file", file_path="/notes.md", content="new\n"))
    assert (REFUSED in reply) == changed and (NOTES.read_text() == "new\n") != changed


def test_writing_new_files_looks_at_each_earlier_call_once(new_chat):
    looked_at = []

    @shows(lambda path: looked_at.append(path) or path)
    def read_file(path: str) -> str:
        """Read a file."""
        return Path(path).read_text()

    chat = new_chat([read_file, file_tools()[1]])
    chat.say(read(), write(path="first.md"))
    looked_at.clear()
    assert chat.say(*(write(path=f"{number}.md") for number in range(3))) == ["written"] * 3 and not looked_at


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_call_that_was_refused_beside_one_that_waits_stays_refused_in_a_new_agent(new_chat, mode):
    chat = new_chat(approve=["write_file"], mode=mode)
    chat.say(read(), by_hand(), [write(), write(path="other.md")])
    replies = FrameworkChat(chat.folder, file_tools(), approve=["write_file"], mode=mode).resume()
    assert [REFUSED in reply for reply in replies] == [True, False] and NOTES.read_text() == "by hand\n"


@pytest.mark.parametrize("thread", ["1", None])
@pytest.mark.filterwarnings("ignore:stateguard guards none")
def test_the_agents_of_one_graph_are_a_family_although_they_pass_on_no_calls(workspace, thread):
    def make(model, tools, middleware):
        triage, billing = (create_agent(model, [each], middleware=[StateGuard()]) for each in tools)

        def only_its_answer(state):
            return {"messages": triage.invoke(state)["messages"][-1:]}

        graph = StateGraph(MessagesState).add_node("triage", only_its_answer).add_node("billing", billing)
        return graph.add_edge(START, "triage").add_edge("triage", "billing").compile()

    chat = FrameworkChat(workspace / "chat", (shop := Shop()).tools("get_order", "refund"), make=make, thread=thread)
    assert "refunded_cents" in chat.say(get(), [], shop.colleague_refunds, refund())[-1] and shop.refunds == 1


def test_calls_that_reach_the_guard_out_of_order_still_run_in_the_order_of_the_reply(workspace):
    second_is_here = asyncio.Event()

    @wrap_tool_call
    async def overtake(request, handler):
        if request.tool_call["args"]["text"] == "first":
            await second_is_here.wait()
        second_is_here.set()
        return await handler(request)

    @depends("path")
    async def append(path: str, text: str) -> str:
        """Append."""
        with open(path, "a") as log:
            log.write(text + " ")
        return "appended"

    steps = [call("append", path="log", text=text) for text in ("first", "second")]
    FrameworkChat(workspace / "chat", [append], entry="async", before=[overtake]).say(steps)
    assert (workspace / "log").read_text() == "first second "
