"""The decorators with no framework."""

import asyncio
import contextvars
import functools
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from stateguard import Guard, Misuse, StateChanged, Unverifiable, Value
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.decorators import asking, conversation, depends, shows, turn
from stateguard_adapters.fs import File
from tests.support.frameworks.tools import file_tools

read_file, write_file, edit_file, run_script = file_tools()
A = Path("a.txt")


@pytest.fixture(autouse=True)
def in_a_conversation(workspace):
    A.write_text("one\ntwo\nthree\n")
    with conversation("test", guard=ToolGuard(Rules.parse("lock_timeout = 5"))):
        yield


def impatient(name):
    return conversation(name, guard=ToolGuard(Rules.parse("lock_timeout = 0")))


def elsewhere(function):
    """Run in a thread that inherits nothing, as another request of a server does."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.Context().run, function).result()


def someone_else_writes():
    with impatient("other"):
        read_file("a.txt")
        return write_file("a.txt", "the other's\n")


def test_a_hand_edit_is_kept_and_a_new_read_lets_the_write_through():
    write_file("notes.md", "size: small\n")
    Path("notes.md").write_text("size: large\n")
    with pytest.raises(StateChanged, match=r"Read all of notes\.md"):
        write_file("notes.md", "size: small\nmore\n")
    assert read_file("notes.md") == "size: large\n"
    assert write_file("notes.md", "size: large\nmore\n") == "written"


@depends("path", "delete")
def delete(path):
    Path(path).unlink()


@depends("path", "move", to="to")
def move(path, to):
    Path(path).rename(to)


@depends("path")
def append(path, text):
    with open(path, "a") as stream:
        stream.write(text)


ROUTES = {
    "whole file": lambda: write_file("a.txt", "x"),
    "replacement": lambda: edit_file("a.txt", "two", "2"),
    "append": lambda: append("a.txt", "x"),
    "delete": lambda: delete("a.txt"),
    "move onto it": lambda: (Path("b.txt").touch(), move("b.txt", "a.txt")),
    "move it": lambda: move("a.txt", "b.txt"),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_way_of_writing_verifies_first(route):
    read_file("a.txt")
    A.write_text("one\ntwo, by hand\nthree\n")
    with pytest.raises(StateChanged):
        ROUTES[route]()
    assert A.read_text() == "one\ntwo, by hand\nthree\n"
    read_file("a.txt")
    ROUTES[route]()


def test_parallel_edits_that_report_success_are_never_lost():
    for _ in range(25):
        A.write_text("".join(f"line {number}\n" for number in range(10)))
        read_file("a.txt")
        with turn(), ThreadPoolExecutor(2) as pool:
            jobs = [(f"line {number}", f"LINE {number}") for number in (2, 9)]
            futures = [pool.submit(contextvars.copy_context().run, edit_file, "a.txt", *job) for job in jobs]
        assert [future.result() for future in futures] == ["edited", "edited"]
        assert A.read_text().count("LINE") == 2


def test_a_read_does_not_validate_a_write_of_its_own_turn():
    read_file("a.txt")
    A.write_text("by hand\n")
    with turn():
        read_file("a.txt")
        with pytest.raises(StateChanged):
            write_file("a.txt", "stale\n")
    with turn():
        assert write_file("a.txt", "fresh\n") == "written"


def test_the_signature_and_docstring_are_kept():
    async def tool(path: Path, *, limit: int = 3) -> str:
        """Words."""

    decorated = shows("path")(depends("path")(tool))
    assert inspect.signature(decorated) == inspect.signature(tool)
    assert (decorated.__name__, decorated.__doc__) == ("tool", "Words.")
    assert inspect.iscoroutinefunction(decorated) and decorated.__wrapped__ is tool


def tool(path, text="", **options): ...


def generator(path):
    yield path


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: shows("pth")(tool), r"tool\(path, text\) has no parameter 'pth'; did you mean 'path'"),
        (lambda: depends(lambda name: name)(tool), "no parameter 'name'"),
        (lambda: depends("path", "replace", content="body")(tool), "no parameter 'body'"),
        (lambda: shows("path", lines=lambda limit: limit)(tool), "no parameter 'limit'"),
        (lambda: shows("options")(tool), "no parameter 'options'"),
        (lambda: depends("path", "replce"), "did you mean 'replace'"),
        (lambda: depends("path", "edit", old="text"), "needs `new`"),
        (lambda: depends("path", content="text"), "goes with effect 'replace'"),
        (lambda: depends(File("a.txt")), "a parameter's name"),
        (lambda: shows("path", reply="same"), "'equals' or 'contains'"),
        (lambda: shows("path", failed="Error"), "a function of the result"),
        (lambda: shows("path")(generator), "is a generator"),
        (lambda: shows("path")(object()), "below the framework's decorator"),
        (lambda: shows(tool)("a.txt"), "with their arguments"),
        (lambda: shows("path")(lambda path: asyncio.sleep(0))("a.txt"), "returns a coroutine"),
        (lambda: conversation(""), "needs a name"),
        (lambda: conversation("x", guard=Guard()), "ToolGuard, not Guard"),
    ],
)
def test_a_wrong_declaration_is_an_error_that_names_its_cause(declare, message):
    with pytest.raises(Misuse, match=message):
        declare()


def test_methods_find_their_files_through_self():
    class Notes:
        folder = Path.cwd()

        def where(self, name):
            return self.folder / name

        @shows(where)
        def read(self, name):
            return self.where(name).read_text()

        @depends(where, "replace", content="text")
        def write(self, name, text):
            self.where(name).write_text(text)

    Notes().read("a.txt")
    A.write_text("by hand\n")
    with pytest.raises(StateChanged, match=r"Read all of a\.txt\."):
        Notes().write(text="stale", name="a.txt")


def test_lists_of_paths_and_contents_go_together():
    @dataclass
    class Upload:
        path: str
        text: str

    @depends("files[].path", "replace", content="files[].text")
    def write_all(files):
        for file in files:
            Path(file.path).write_text(file.text)

    read_file("a.txt")
    write_all([Upload("a.txt", "1"), Upload("b.txt", "2")])
    write_all([Upload("a.txt", "3"), Upload("b.txt", "4")])
    Path("b.txt").write_text("by hand")
    with pytest.raises(StateChanged, match=r"b\.txt"):
        write_all([Upload("a.txt", "5"), Upload("b.txt", "6")])
    assert A.read_text() == "3"


def test_a_partial_read_clears_only_what_it_showed():
    @shows("path", lines=lambda count: slice(0, count))
    def head(path, count=1):
        return "".join(Path(path).read_text().splitlines(True)[:count])

    read_file("a.txt")
    A.write_text("one\ntwo\nTHREE\n")
    head("a.txt")
    with pytest.raises(StateChanged):
        write_file("a.txt", "stale")
    head("a.txt", 3)
    assert write_file("a.txt", "fresh") == "written"


def test_a_read_that_returns_an_error_shows_nothing():
    @shows("path", failed=lambda reply: reply == "too large")
    def peek(path):
        return "too large"

    read_file("a.txt")
    A.write_text("by hand\n")
    peek("a.txt")
    with pytest.raises(StateChanged):
        write_file("a.txt", "stale")


def test_a_file_that_begins_with_the_word_error_can_be_read():
    read_file("a.txt")
    A.write_text("Error: disk full\n")
    read_file("a.txt")
    assert write_file("a.txt", "fresh") == "written"


def test_a_tool_that_raises_unlocks_and_is_not_believed():
    @depends("path", "replace", content="text")
    def broken(path, text):
        raise OSError("disk full")

    read_file("a.txt")
    with pytest.raises(OSError, match="disk full"):
        broken("a.txt", "never written")
    assert write_file("a.txt", "fine") == "written"
    assert elsewhere(someone_else_writes) == "written"


def test_what_a_helper_reads_is_not_shown_to_the_model():
    @depends("path", "edit", old="old", new="new")
    def replace(path, old, new):
        write_file(path, read_file(path).replace(old, new))

    read_file("a.txt")
    A.write_text("one\ntwo\nthree, by hand\n")
    replace("a.txt", "one", "one one")
    replace("a.txt", "two", "2")
    assert A.read_text() == "one one\n2\nthree, by hand\n"
    with pytest.raises(StateChanged):
        write_file("a.txt", "stale")


def test_a_decorator_between_two_declarations_still_runs_and_the_call_is_guarded_once():
    events, calls = [], []

    def counted(function):
        return functools.wraps(function)(lambda *args: (calls.append(args), function(*args))[1])

    @shows("path")
    @counted
    @depends("path", "use", required=True)
    def inspect_again(path): ...

    with conversation("counted", guard=ToolGuard(audit=events.append)):
        with pytest.raises(Unverifiable, match="you have not read"):
            inspect_again("a.txt")
        read_file("a.txt")
        events.clear()
        inspect_again("a.txt")
    assert (calls, [event["event"] for event in events]) == ([("a.txt",)], ["pass", "check"])


def test_a_tool_may_use_a_handle_on_the_file_that_it_has_locked():
    @depends("path", "replace", content="text")
    def swap_in(path, text):
        guard, file = Guard(lock_timeout=0), File(path)
        with guard.use(guard.check(file)) as held:
            held[file].write_bytes(text.encode())

    read_file("a.txt")
    swap_in("a.txt", "new")
    assert A.read_text() == "new"


def test_a_value_can_be_shown_and_depended_on():
    stock = {"tea": 3}

    def level(item):
        return Value(f"stock/{item}", lambda: stock[item])

    @shows(level)
    def count(item):
        return stock[item]

    @depends(level, advice=lambda item: f"Call count for {item}")
    def restock(item, to):
        stock[item] = to

    count("tea")
    restock("tea", 5)
    restock("tea", 6)
    stock["tea"] = 1
    with pytest.raises(StateChanged, match="Call count for tea"):
        restock("tea", 7)


@pytest.mark.parametrize("changed", [False, True])
def test_a_tool_holds_no_lock_while_it_asks(changed):
    @depends("path", "replace", content="text")
    def careful_write(path, text):
        with pytest.raises(Unverifiable, match="locked"):
            elsewhere(someone_else_writes)
        with asking():
            if changed:
                elsewhere(someone_else_writes)
        with pytest.raises(Unverifiable, match="locked"):
            elsewhere(someone_else_writes)
        Path(path).write_text(text)

    read_file("a.txt")
    if changed:
        with pytest.raises(StateChanged, match="since approval was asked"):
            careful_write("a.txt", "mine\n")
    else:
        careful_write("a.txt", "mine\n")
    assert A.read_text() == ("the other's\n" if changed else "mine\n")


def test_a_question_that_times_out_does_not_leave_the_tool_unguarded():
    @depends("path", "delete")
    async def remove(path):
        try:
            async with asking():
                A.write_text("by hand\n")
                raise TimeoutError
        except TimeoutError:
            pass
        Path(path).unlink()

    with pytest.raises(StateChanged):
        asyncio.run(remove("a.txt"))
    assert A.exists()


def test_a_cancelled_tool_unlocks():
    async def cancel_it():
        started = asyncio.Event()

        @depends("path")
        async def slow(path):
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(slow("a.txt"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel_it())
    assert elsewhere(someone_else_writes) == "written"


def test_a_thread_that_outlives_its_cancelled_caller_keeps_the_lock():
    started, may_end = threading.Event(), threading.Event()

    @depends("path")
    def slow(path):
        started.set()
        may_end.wait(60)

    async def cancel_it():
        task = asyncio.create_task(asyncio.to_thread(slow, "a.txt"))
        await asyncio.to_thread(started.wait, 60)
        task.cancel()
        try:
            with pytest.raises(Unverifiable, match="locked"):
                elsewhere(someone_else_writes)
        finally:
            may_end.set()

    asyncio.run(cancel_it())


def test_outside_any_conversation_it_guards_and_warns():
    program = (
        "from pathlib import Path; from stateguard_adapters.decorators import depends\n"
        "write = depends('path', 'replace', content='text')(lambda path, text: Path(path).write_text(text))\n"
        "Path('a.txt').unlink(); write('a.txt', 'one'); Path('a.txt').write_text('by hand'); write('a.txt', 'two')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "<string>:3: RuntimeWarning: a guarded tool ran outside any conversation" in done.stderr
    assert "StateChanged" in done.stderr and A.read_text() == "by hand"


def test_importing_loads_neither_mcp_nor_a_framework():
    program = "import sys, stateguard, stateguard_adapters.decorators; from stateguard import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    heavy = {"mcp", "langchain", "langchain_core", "langgraph", "agents", "openai", "pydantic_ai"}
    assert "stateguard.core.guarding.guard" in loaded
    assert not heavy & {name.partition(".")[0] for name in loaded}


@pytest.mark.parametrize(
    "declare",
    [
        lambda row: depends(row, "replace", content="text"),
        lambda row: depends(row, "edit", old="text", new="text"),
        lambda row: depends(row, "delete"),
        lambda row: depends(row, "move", to=lambda: row("other")),
    ],
    ids=["replace", "edit", "delete", "move"],
)
def test_own_writes_to_a_value_raise_no_alarm_whatever_their_effect(declare):
    rows = {"tea": {"version": 0}}

    def row(key):
        return Value(key, lambda: rows.get(key))

    @declare(row)
    def change(key, text):
        rows[key] = rows["other"] = {"version": rows[key]["version"] + 1, "text": text}

    shows(row)(lambda key: rows[key])("tea")
    change("tea", "green")
    change("tea", "black")
    rows["tea"] = {"version": 9}
    with pytest.raises(StateChanged):
        change("tea", "white")


def test_a_name_reaches_into_any_object_and_a_wrong_one_is_an_error():
    class Notebook:
        path = A

        @shows("self.path")
        def read(self):
            return A.read_text()

        @depends("self.path")
        def write(self): ...

        @depends("self.pth")
        def misspelt(self): ...

    Notebook().read()
    A.write_text("by hand\n")
    with pytest.raises(StateChanged):
        Notebook().write()
    with pytest.raises(Misuse, match=r"Notebook has no field 'pth'.*path"):
        Notebook().misspelt()


def test_a_parameter_that_holds_a_list_needs_no_brackets():
    @depends("path", "replace", content="lines")
    def write_lines(path, lines):
        Path(path).write_text("".join(lines))

    shows("paths")(lambda paths: None)(["a.txt", "b.txt"])
    write_lines("b.txt", ["one\n", "two\n"])
    write_lines("b.txt", ["three\n", "four\n"])
    A.write_text("by hand\n")
    with pytest.raises(StateChanged):
        write_lines("a.txt", [])


def test_a_helper_may_write_what_its_tool_only_uses():
    @depends("path", "use")
    def check_and_fix(path):
        write_file(path, "fixed\n")

    read_file("a.txt")
    check_and_fix("a.txt")
    assert write_file("a.txt", "again\n") == "written"


def test_work_that_outlives_its_tool_is_verified():
    @depends("path")
    def write_later(path):
        return functools.partial(contextvars.copy_context().run, write_file, path, "stale\n")

    read_file("a.txt")
    later = write_later("a.txt")
    A.write_text("by hand\n")
    with pytest.raises(StateChanged):
        later()


async def test_gathered_calls_keep_their_order_when_one_is_cancelled():
    started, go, order = asyncio.Event(), asyncio.Event(), []

    @depends("path")
    async def note(path, number):
        started.set()
        await go.wait()
        order.append(number)

    tasks = [asyncio.create_task(note("a.txt", number)) for number in range(6)]
    await started.wait()
    tasks[2].cancel()
    go.set()
    await asyncio.wait(tasks)
    assert order == [0, 1, 3, 4, 5]


@pytest.mark.parametrize("declare", [depends("path"), depends("path", "replace", content="content")])
def test_own_writes_raise_no_alarm_where_file_times_do_not_move(monkeypatch, declare):
    monkeypatch.setattr("stateguard_adapters.frameworks.checks.failures._stamp", lambda file: None)
    write = declare(file_tools(False)[1])
    read_file("a.txt")
    assert [write("a.txt", content) for content in "123"] == ["written"] * 3
