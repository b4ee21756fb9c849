"""One set of scenarios on every real framework. Only the model is scripted."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from stateguard import Value
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.decorators import asking, conversation, depends, shows
from tests.support.frameworks import call
from tests.support.frameworks.tools import RULES, file_tools

NOTES, SCRIPT = Path("notes.md"), Path("job.sh")
REFUSED = "stateguard refused"
PROJECT = Path(__file__).parents[3]


def read(path=NOTES):
    return call("read_file", path=str(path))


def write(content, path=NOTES):
    return call("write_file", path=str(path), content=content)


def edit(old, new):
    return call("edit_file", path=str(NOTES), old=old, new=new)


def person_writes(content, path=NOTES):
    return lambda: path.write_text(content)


@pytest.fixture(autouse=True)
def files(workspace):
    NOTES.write_text("size: small\n")
    SCRIPT.write_text("echo one\n")


@pytest.mark.parametrize("entry", ["sync", "async", "stream"])
def test_an_edit_during_approval_is_kept(new_chat, guarded, entry):
    chat = new_chat(guarded=guarded, approve=["write_file"], entry=entry)
    chat.say(read(), write("size: small\nnew line\n"))
    assert chat.paused
    NOTES.write_text("size: large\n")
    reply = chat.resume()[-1]
    assert NOTES.read_text() == ("size: large\n" if guarded else "size: small\nnew line\n")
    assert (REFUSED in reply and "+size: large" in reply) == guarded


def test_an_edit_during_approval_is_kept_when_another_process_resumes(new_chat, framework, guarded, needs):
    needs("resuming in another process")
    chat = new_chat(guarded=guarded, approve=["write_file", "run_script"])
    chat.say(read(), [write("the agent's\n"), write("untouched\n", "other.md"), call("run_script", path="job.sh")])
    assert chat.paused
    NOTES.write_text("size: large\n")
    SCRIPT.write_text("touch swapped\n")
    command = [sys.executable, "-m", "tests.support.frameworks", framework, chat.folder]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(PROJECT), prepend=os.pathsep)
        done = subprocess.run([*command, "guarded" if guarded else "unguarded"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sum(REFUSED in reply for reply in json.loads(done.stdout)) == (2 if guarded else 0)
    assert NOTES.read_text() == ("size: large\n" if guarded else "the agent's\n")
    assert Path("swapped").exists() != guarded
    assert Path("other.md").read_text() == "untouched\n"


@pytest.mark.parametrize("entry", ["sync", "stream"])
def test_a_script_swapped_during_approval_does_not_run_even_if_never_read(new_chat, guarded, entry):
    chat = new_chat(guarded=guarded, approve=["run_script"], entry=entry)
    chat.say(call("run_script", path="job.sh"))
    SCRIPT.write_text("touch swapped\n")
    [reply] = chat.resume()
    assert Path("swapped").exists() != guarded
    assert ("since approval was asked" in reply and "job.sh" in reply) == guarded


@pytest.mark.parametrize("entry", ["sync", "async"])
@pytest.mark.parametrize("described_by", ["decorators", "rules"])
def test_nobody_is_asked_to_approve_a_call_that_is_stale_already(new_chat, guarded, entry, described_by):
    events = []
    guard = ToolGuard(Rules.parse(RULES * (described_by == "rules")), audit=events.append)
    tools = file_tools(guarded and described_by == "decorators")
    chat = new_chat(tools, guarded=guarded, approve=["write_file"], entry=entry, guard=guard)
    replies = chat.say(read(), person_writes("size: large\n"), write("stale\n"))
    assert chat.paused != guarded
    if guarded:
        assert REFUSED in replies[1] and "+size: large" in replies[1]
        assert NOTES.read_text() == "size: large\n"
        chat.say(read(), write("fresh\n"))
        assert chat.paused and chat.resume() == ["written"]
        assert [event["event"] for event in events] == ["check", "refusal", "check", "pass"]


def test_a_stale_call_is_refused_while_another_of_its_turn_waits_for_approval(new_chat):
    refused = threading.Event()
    guard = ToolGuard(audit=lambda event: event["event"] == "refusal" and refused.set())
    chat = new_chat(approve=["write_file"], guard=guard)
    replies = chat.say(read(), person_writes("size: large\n"), [write("stale\n"), write("new\n", "other.md")])
    assert chat.paused and refused.wait(60)  # the two calls may be checked in either order
    NOTES.write_text("size: small\n")  # nobody approved the first call, so it must not run even now
    replies += chat.resume()
    assert [REFUSED in reply for reply in replies[1:]].count(True) == 1
    assert (NOTES.read_text(), Path("other.md").read_text()) == ("size: small\n", "new\n")


def test_an_approved_call_runs_when_nothing_changed(new_chat):
    chat = new_chat(approve=["run_script"])
    chat.say(call("run_script", path="job.sh"))
    assert chat.resume() == ["one\n"]


def test_the_arguments_that_the_approver_chose_are_the_ones_verified(new_chat, guarded, needs):
    needs("changing a pending call")
    other = Path("other.md")
    other.write_text("first\n")
    chat = new_chat(guarded=guarded, approve=["write_file"])
    chat.say([read(), read(other)], write("the agent's\n"))
    other.write_text("a person's\n")
    reply = chat.resume(arguments={"path": "other.md", "content": "redirected\n"})[-1]
    assert other.read_text() == ("a person's\n" if guarded else "redirected\n")
    assert (REFUSED in reply) == guarded
    assert NOTES.read_text() == "size: small\n"


def test_an_approver_can_steer_a_call_away_from_a_changed_file(new_chat, needs):
    needs("changing a pending call")
    chat = new_chat(approve=["write_file"])
    chat.say(read(), write("the agent's\n"))
    NOTES.write_text("size: large\n")
    assert "written" in chat.resume(arguments={"path": "copy.md", "content": "the agent's\n"})[-1]
    assert (NOTES.read_text(), Path("copy.md").read_text()) == ("size: large\n", "the agent's\n")


@pytest.mark.parametrize("entry", ["sync", "async"])
def test_two_edits_in_one_turn_are_both_kept(new_chat, guarded, entry, needs):
    needs("parallel writes")
    NOTES.write_text("".join(f"line {number}\n" for number in range(10)))
    both_have_read = threading.Barrier(2, timeout=0.5 if guarded else 60)

    def wait_for_the_other():
        with contextlib.suppress(threading.BrokenBarrierError):
            both_have_read.wait()

    chat = new_chat(file_tools(guarded, wait_for_the_other), guarded=guarded, entry=entry)
    assert chat.say(read(), [edit("line 2", "TWO"), edit("line 9", "NINE")])[1:] == ["edited", "edited"]
    assert both_have_read.broken == guarded
    assert ("TWO" in NOTES.read_text() and "NINE" in NOTES.read_text()) == guarded


@pytest.mark.parametrize("pause", [False, True], ids=["at once", "after approval"])
def test_a_reread_does_not_validate_a_write_of_the_same_turn(new_chat, guarded, pause):
    """The write waits for the read to be recorded, so only the turn can tell that the model had not seen it."""
    reread, seen = threading.Event(), []

    def audit(event):
        seen.append(event["event"])
        if seen.count("check") == 2:
            reread.set()

    read_file, plain_write, *_ = file_tools(guarded)

    def write_file(path: str, content: str) -> str:
        """Overwrite a file."""
        assert not guarded or pause or reread.wait(60)
        return plain_write(path, content)

    chat = new_chat(
        [read_file, write_file], guarded=guarded, guard=ToolGuard(audit=audit), approve=["write_file"] * pause
    )
    replies = chat.say(read(), person_writes("size: large\n"), [read(), write("size: small\nmore\n")])
    replies += chat.resume() if chat.paused else []
    assert "size: large\n" in replies or not guarded
    assert NOTES.read_text() == ("size: large\n" if guarded else "size: small\nmore\n")


@pytest.mark.parametrize("described_by", ["decorators", "rules", "both"])
def test_a_refusal_is_cleared_by_the_read_that_it_asks_for(new_chat, guarded, described_by):
    events = []
    guard = ToolGuard(Rules.parse("" if described_by == "decorators" else RULES), audit=events.append)
    chat = new_chat(file_tools(guarded and described_by != "rules"), guarded=guarded, guard=guard)
    replies = chat.say(write("size: small\n"), person_writes("size: large\n"), write("size: small\nmore\n"))
    assert NOTES.read_text() == ("size: large\n" if guarded else "size: small\nmore\n")
    if guarded:
        assert replies[1].startswith("stateguard refused write_file") and "Read all of" in replies[1]
        assert chat.say(read(), write("size: large\nmore\n")) == ["size: large\n", "written"]
        assert [event["event"] for event in events] == ["blind_write", "refusal", "check", "pass"]


def test_many_refusals_do_not_end_the_run(new_chat):
    replies = new_chat().say(read(), person_writes("size: large\n"), *(write(f"try {n}") for n in range(4)))
    assert [REFUSED in reply for reply in replies] == [False, True, True, True, True]


def test_a_later_user_message_keeps_the_ledger(new_chat, guarded):
    chat = new_chat(guarded=guarded)
    chat.say(read())
    chat.say()
    NOTES.write_text("size: large\n")
    chat.say(write("stale\n"))
    assert NOTES.read_text() == ("size: large\n" if guarded else "stale\n")


def test_two_conversations_do_not_vouch_for_each_other(new_chat, guarded):
    first, second = new_chat(guarded=guarded), new_chat(guarded=guarded)
    first.say(read())
    second.say(read())
    assert first.say(write("the first's\n")) == ["written"]
    assert second.say(write("the second's\n"), write("fresh\n", "new.md"))[1] == "written"
    assert NOTES.read_text() == ("the first's\n" if guarded else "the second's\n")


def test_a_named_conversation_spans_runs_that_share_no_history(new_chat):
    with conversation("ticket-7"):
        new_chat().say(read())
    NOTES.write_text("size: large\n")
    with conversation("ticket-7"):
        assert REFUSED in new_chat().say(write("stale\n"))[0]
    assert "you have not read" in new_chat().say(write("blind\n"))[0]


@pytest.mark.parametrize("named", [False, True])
def test_a_sub_agents_read_does_not_validate_its_parents_write(new_chat, guarded, named):
    def delegate() -> str:
        """Have another agent look."""
        return new_chat(guarded=guarded, entry="async").say(read())[0]

    parent = new_chat([*file_tools(guarded), delegate], guarded=guarded, entry="async")
    with conversation("ticket-7") if named else contextlib.nullcontext():
        replies = parent.say(read(), person_writes("size: large\n"), call("delegate"), write("stale\n"))
    assert replies[1] == "size: large\n"
    assert NOTES.read_text() == ("size: large\n" if guarded else "stale\n")


def test_a_rejected_approval_leaves_nothing_in_the_way(new_chat):
    chat = new_chat(approve=["write_file"])
    chat.say(read(), write("first\n"))
    NOTES.write_text("size: large\n")
    chat.resume(read(), write("second\n"), approve=False)
    assert NOTES.read_text() == "size: large\n"
    assert chat.resume() == ["written"]


def test_no_lock_is_held_while_approval_waits(new_chat):
    waiting = new_chat(approve=["write_file"])
    waiting.say(read(), write("the first's\n"))
    impatient = ToolGuard(Rules.parse("lock_timeout = 0"))
    assert new_chat(guard=impatient).say(read(), write("the second's\n"))[1] == "written"
    assert REFUSED in waiting.resume()[-1]


def test_a_tool_that_asks_by_itself_is_verified_again(new_chat):
    @depends("path", "use")
    def run_script(path: str) -> str:
        """Ask, then run."""
        with asking():
            SCRIPT.write_text("echo two\n")
        return "ran"

    assert "since approval was asked" in new_chat([run_script]).say(call("run_script", path="job.sh"))[0]


def test_saving_the_same_bytes_and_its_own_writes_raise_no_alarm(new_chat):
    def autosave():
        Path("swap").write_bytes(NOTES.read_bytes())
        Path("swap").replace(NOTES)

    steps = [read(), autosave, edit("small", "smaller"), write("one\n"), write("two\n")]
    replies = new_chat().say(*steps, person_writes("mine\n"), write("three\n"))
    assert replies[1:4] == ["edited", "written", "written"]
    assert REFUSED in replies[4]


@pytest.mark.parametrize("described_by", ["decorators", "rules"])
def test_a_write_that_returns_an_error_is_not_believed(new_chat, described_by):
    def write_file(path: str, content: str) -> str:
        """Overwrite a file."""
        if "forbidden" in content:
            return "Error: not allowed"
        Path(path).write_text(content)
        return "written"

    declared = described_by == "decorators"
    tools = [
        file_tools(declared)[0],
        depends("path", "replace", content="content")(write_file) if declared else write_file,
    ]
    chat = new_chat(tools, guard=ToolGuard(Rules.parse("" if declared else RULES)))
    assert chat.say(read(), write("forbidden\n"), write("fine\n"))[1:] == ["Error: not allowed", "written"]


def test_a_value_is_bound_with_the_types_and_the_instance_that_the_tool_gets(new_chat, guarded, needs):
    needs("conversion of arguments")
    prices, bought = {7: 100}, []

    class Shop:
        def price(self, item):
            async def fetch():
                return prices[item]

            return Value(f"price/{item}", fetch)

        async def buy(self, item: int) -> str:
            """Buy at the present price."""
            bought.append(prices[item])
            return "bought"

        async def quote(self, item: int) -> int:
            """Look the price up."""
            return prices[item]

        if guarded:
            buy, quote = depends(price, "use")(buy), shows(price)(quote)

    shop = Shop()
    chat = new_chat([shop.buy, shop.quote], guarded=guarded, approve=["buy"], entry="async")
    chat.say(call("buy", item="7"))
    prices[7] = 900
    chat.resume(call("quote", item=7), call("buy", item=7))
    assert bought == ([] if guarded else [900])
    assert chat.resume() == ["bought"]


def test_bad_arguments_reach_the_model_and_not_the_caller(new_chat):
    replies = new_chat().say(call("write_file", content="x"), call("edit_file", path="", old="a", new="b"))
    assert len(replies) == 2
    assert "'path' is not a path" in replies[1]


def test_observe_mode_logs_and_lets_through(new_chat):
    events = []
    chat = new_chat(guard=ToolGuard(mode="observe", audit=events.append))
    assert chat.say(read(), person_writes("size: large\n"), write("stale\n"))[1] == "written"
    assert [event["code"] for event in events if event["event"] == "observed"] == ["changed"]


def test_the_root_is_where_a_rules_relative_paths_start(new_chat):
    Path("inner").mkdir()
    inner = Path("inner/a.md")
    inner.write_text("one\n")

    def read_file(path: str) -> str:
        """Read a file."""
        return (inner.parent / path).read_text()

    chat = new_chat([read_file, file_tools(False)[1]], guard=ToolGuard(Rules.parse(RULES)), root="inner")
    assert "Read all of a.md" in chat.say(read("a.md"), person_writes("two\n", inner), write("x", "a.md"))[1]
