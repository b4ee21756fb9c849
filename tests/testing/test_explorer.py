import asyncio
import fcntl
import inspect
import io
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import stat
from pathlib import Path

import pytest

from stateguard import Guard, Misuse, StateChanged
from stateguard.testing import (
    NeverFired,
    RaceFound,
    change_and_revert,
    delete,
    outsider,
    recreate,
    rewrite,
    rewrite_same_size,
    save_by_rename,
    swap_parent,
    swap_symlink,
)
from stateguard_adapters.fs import File
from tests.support.processes import output_of
from tests.support.unprivileged import NOBODY, open_folder


@pytest.fixture
def notes(tmp_path):
    for folder, text in (("work", "first\n"), ("other", "secret\n")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "notes.txt").write_text(text)
    return tmp_path / "work" / "notes.txt"


def exists_then_open(path):
    if os.path.exists(path):
        with open(path) as stream:
            return stream.read()
    return "default"


def read_then_write(path):
    text = path.read_text()
    path.write_text(text + "mine\n")


def guarded_exists_then_open(path):
    guard, file = Guard(), File(path)
    with guard.use(guard.check(file)) as held:
        return held[file].read_bytes() if held[file].exists else "default"


def guarded_read_then_write(path):
    guard, file = Guard(), File(path)
    with guard.use(guard.check(file)) as held:
        held[file].write_bytes(held[file].read_bytes() + b"mine\n")


def found(race, function, change, **options):
    with pytest.raises(RaceFound) as failure:
        race.explore(function, change, **options)
    return failure.value


def lines(window):
    return window.check.source.text, window.use.source.text


def test_it_finds_the_window_in_exists_then_open(race, notes):
    failure = found(race, lambda: exists_then_open(notes), delete(notes))
    [window] = failure.windows
    assert lines(window) == ("if os.path.exists(path):", "with open(path) as stream:")
    assert isinstance(failure.__cause__, FileNotFoundError)
    first = inspect.getsourcelines(exists_then_open)[1]
    for part in (f"test_explorer.py:{first + 1}", f"test_explorer.py:{first + 2}", *lines(window), "10 of 10"):
        assert part in str(failure)
    assert notes.read_text() == "first\n"


def test_it_finds_the_window_in_read_then_write_and_replays_it(race, notes):
    arguments = race, lambda: read_then_write(notes), rewrite(notes, "theirs\n")
    failure = found(*arguments)
    window = failure.windows[0]
    assert lines(window) == ("text = path.read_text()", 'path.write_text(text + "mine\\n")')
    assert f"replay={window.replay}" in str(failure)
    assert found(*arguments, replay=window.replay).windows == (window,)
    assert notes.read_text() == "first\nmine\n"


CHANGES = {
    "rewrite": lambda path: rewrite(path, "theirs\n"),
    "same size": rewrite_same_size,
    "save by rename": lambda path: save_by_rename(path, "theirs\n"),
    "recreate": lambda path: recreate(path, "theirs\n"),
    "symlink": lambda path: swap_symlink(path, "../other/notes.txt"),
    "parent": lambda path: swap_parent(path, "other"),
    "delete": delete,
}


@pytest.mark.parametrize("name", CHANGES)
def test_it_finds_no_window_in_guarded_read_then_write(race, notes, name):
    change = CHANGES[name](notes)
    found(race, lambda: read_then_write(notes), change)
    exploration = race.explore(lambda: guarded_read_then_write(notes), change)
    assert exploration.injected > len(exploration.operations) > 10
    assert 0 < exploration.refused < exploration.injected
    assert any(operation.is_a("write", str(notes)) for operation in exploration.operations)


@pytest.mark.parametrize("name", CHANGES)
def test_it_finds_no_window_in_guarded_exists_then_open(race, notes, name):
    exploration = race.explore(lambda: guarded_exists_then_open(notes), CHANGES[name](notes))
    assert 0 < exploration.refused < exploration.injected


ACTS = {
    "create": lambda handle, path: handle.exists or handle.write_bytes(b"mine"),
    "unlink": lambda handle, path: b"first" in handle.read_bytes() and handle.unlink(),
    "rename": lambda handle, path: b"first" in handle.read_bytes() and handle.rename(path.with_name("moved")),
}


@pytest.mark.parametrize("act", ACTS)
def test_it_finds_no_window_in_the_other_guarded_acts(race, notes, act):
    def function():
        guard, file = Guard(), File(notes, root=notes.parent)
        with guard.use(guard.check(file)) as held:
            ACTS[act](held[file], notes)

    if act == "create":
        notes.unlink()
    assert race.explore(function, rewrite(notes, "theirs\n")).refused


def test_it_finds_the_window_that_verify_then_write_leaves(race, notes):
    def careful():
        guard, file = Guard(), File(notes)
        ticket = guard.check(file)
        guard.verify(ticket)
        notes.write_bytes(ticket[file] + b"mine\n")

    window = found(race, careful, save_by_rename(notes, "theirs\n")).windows[0]
    assert window.check.source.text == "guard.verify(ticket)"
    assert window.use.source.text.startswith("notes.write_bytes")


def test_a_change_and_revert_harms_no_one(race, notes):
    assert race.explore(lambda: read_then_write(notes), change_and_revert(notes)).refused == 0


def in_a_default(path, look=os.stat):
    return look(path)


LOOKS = {
    "from os import stat": lambda path: stat(path),
    "a default argument": in_a_default,
    "os.access": lambda path: os.access(path, os.R_OK),
    "os.path.isfile": os.path.isfile,
    "pathlib": Path.is_file,
    "listdir": lambda path: path.name in os.listdir(path.parent),
    "glob": lambda path: list(path.parent.glob("*.txt")),
    "FileIO": lambda path: io.FileIO(path).close() is None,
}
USES = {
    "shutil": lambda path: shutil.copyfile(path, path.with_name("copy")),
    "os.open": lambda path: os.close(os.open(path, os.O_RDONLY)),
    "subprocess": lambda path: subprocess.run(["cat", path], check=True, capture_output=True),
}


@pytest.mark.parametrize(
    ("look", "use"), [*((look, "os.open") for look in LOOKS), ("pathlib", "shutil"), ("pathlib", "subprocess")]
)
def test_it_sees_each_way_of_touching_a_file(race, notes, look, use):
    def function():
        try:
            there = LOOKS[look](notes)
        except FileNotFoundError:
            there = False
        return USES[use](notes) if there else None

    window = found(race, function, delete(notes)).windows[0]
    assert window.check and window.use
    assert window.outcome.error


def test_it_finds_a_window_inside_one_open_file(race, notes):
    def increment():
        with open(notes, "r+") as stream:
            text = stream.read()
            stream.seek(0)
            stream.write(text + "mine\n")

    window = found(race, increment, rewrite(notes, "theirs\n")).windows[0]
    assert lines(window) == ("text = stream.read()", 'stream.write(text + "mine\\n")')


def test_a_change_that_honours_a_lock_waits_for_it(race, notes):
    def append(line, lock=True):
        with open(notes, "r+") as stream:
            if lock:
                fcntl.flock(stream, fcntl.LOCK_EX)
            text = stream.read()
            stream.seek(0)
            stream.write(text + line)

    assert race.explore(lambda: append("mine\n"), lambda: append("theirs\n")).injected == 8
    found(race, lambda: append("mine\n", lock=False), lambda: append("theirs\n"))


def test_a_change_that_polls_for_a_lock_is_seen_to_wait(race, notes, monkeypatch):
    monkeypatch.setattr(outsider, "_PATIENCE_SECONDS", 3600)

    def add(line):
        guard = Guard()
        with guard.use(guard.check(File(notes.with_name("lock")))):
            notes.write_text(notes.read_text() + line)

    assert race.explore(lambda: add("mine\n"), lambda: add("theirs\n")).skipped == 0


def test_it_names_the_line_that_gave_work_to_a_pool(race, notes):
    async def plain():
        text = await asyncio.to_thread(notes.read_text)
        await asyncio.to_thread(notes.write_text, text + "mine\n")

    async def in_a_task():
        await asyncio.gather(plain())

    check, use = lines(found(race, lambda: asyncio.run(in_a_task()), rewrite(notes, "theirs\n")).windows[0])
    assert "notes.read_text" in check and "notes.write_text" in use


def test_on_one_line_the_use_is_what_acts_on_the_check(race, notes):
    window = found(race, lambda: notes.write_text(notes.read_text() + "mine\n"), delete(notes)).windows[0]
    assert window.use.writes


@dataclass
class Loaded:
    settings: object


class Slotted:
    __slots__ = ("text",)

    def __init__(self, text):
        self.text = text


RESULTS = {
    "slots": Slotted,
    "dataclass": lambda text: Loaded(Slotted(text)),
    "match": lambda text: re.match("(?s).*", text),
    "exception": ValueError,
    "exit": sys.exit,
}


@pytest.mark.parametrize("name", RESULTS)
def test_results_are_compared_by_what_they_hold(race, notes, name):
    change, result = rewrite(notes, "theirs\n"), RESULTS[name]
    assert race.explore(lambda: result(notes.read_text()), change).injected == 4
    found(race, lambda: result(notes.read_text() + notes.read_text()), change)


def test_it_follows_work_into_a_thread_that_was_already_running(race, notes):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        failure = found(race, lambda: pool.submit(exists_then_open, notes).result(), delete(notes))
    assert lines(failure.windows[0])[0] == "if os.path.exists(path):"


async def test_it_explores_async_code_and_names_the_awaiting_lines(race, notes):
    async def plain():
        text = await asyncio.to_thread(notes.read_text)
        await asyncio.to_thread(notes.write_text, text + "mine\n")

    async def guarded():
        guard, file = Guard(), File(notes)
        async with guard.use(await guard.acheck(file)) as held:
            await held[file].awrite_bytes(await held[file].aread_bytes() + b"mine\n")

    with pytest.raises(RaceFound) as failure:
        await race.aexplore(plain, rewrite(notes, "theirs\n"))
    check, use = lines(failure.value.windows[0])
    assert "notes.read_text" in check and "notes.write_text" in use
    assert (await race.aexplore(guarded, rewrite(notes, "theirs\n"))).refused
    with pytest.raises(Misuse, match="aexplore"):
        race.explore(plain, delete(notes))


def test_an_invariant_judges_code_that_never_ends_the_same_way(race, notes):
    def stamp():
        notes.write_text(f"{notes.read_text()}{time.time_ns()}\n")

    change = rewrite(notes, "theirs\n")
    with pytest.raises(Misuse, match=r"(?s)notes\.txt.*invariant="):
        race.explore(stamp, change)
    assert "invariant fails" in str(found(race, stamp, change, invariant=lambda _: "theirs" in notes.read_text()))
    assert race.explore(stamp, change, invariant=lambda outcome: outcome.error is None).injected == 8
    with pytest.raises(Misuse, match="no race"):
        race.explore(stamp, change, invariant=lambda _: False)


def test_a_refusal_is_right_only_if_it_leaves_the_change_intact(race, notes):
    def read_twice(error, spoil=False):
        if notes.read_text() != notes.read_text():
            if spoil:
                notes.write_text("spoilt")
            raise error

    change = rewrite(notes, "theirs\n")
    found(race, lambda: read_twice(KeyError()), change)
    assert race.explore(lambda: read_twice(KeyError()), change, refusals=KeyError).refused
    assert "already altered" in str(found(race, lambda: read_twice(StateChanged([]), spoil=True), change))


def test_the_state_folder_and_ignored_files_are_not_counted(race, notes, tmp_path, monkeypatch):
    state = tmp_path / "deep" / "state"
    monkeypatch.setenv("STATEGUARD_HOME", str(state))

    def function():
        state.mkdir(parents=True, exist_ok=True)
        for path in (state / "audit.jsonl", tmp_path / "run.log"):
            path.write_bytes(os.urandom(8))
        return notes.read_text()

    state.mkdir(parents=True)
    exploration = race.explore(function, delete(notes), ignore=["*.log"])
    assert [operation.paths for operation in exploration.operations] == [(str(notes),)] * 2


def test_the_folder_is_put_back_with_its_links_modes_and_times(race, notes, tmp_path):
    os.link(notes, tmp_path / "twin")
    (tmp_path / "link").symlink_to("other")
    os.mkfifo(notes.with_name("pipe"))
    notes.chmod(0o750)
    os.utime(notes, (1, 1))

    def wreck():
        (tmp_path / "link").unlink()
        shutil.rmtree(notes.parent, ignore_errors=True)

    race.explore(wreck, lambda: (tmp_path / "new").mkdir())
    assert sorted(os.listdir(tmp_path)) == ["link", "other", "twin", "work"]
    assert notes.samefile(tmp_path / "twin") and notes.with_name("pipe").is_fifo()
    assert (notes.stat().st_mode & 0o777, notes.stat().st_mtime) == (0o750, 1)
    assert (tmp_path / "link" / "notes.txt").read_text() == "secret\n"


def test_closed_folders_are_put_back_without_the_rights_of_root():
    code = f"""
        import os, sys
        from pathlib import Path
        from stateguard.testing import Race, rewrite
        os.chdir(sys.argv[1])
        if os.geteuid() == 0:
            os.setuid({NOBODY})
        for name in ("read-only", "closed"):
            os.mkdir(name)
            Path(name, "a").write_text("old")
        os.chmod("read-only", 0o555)

        def close():
            os.chmod("closed", 0)
            return Path("read-only/a").read_text()

        print(Race(".").explore(close, rewrite("read-only/a", "new")).injected)
    """
    with open_folder() as folder:
        assert output_of(code, folder) == "6"
        assert (folder / "read-only").stat().st_mode & 0o777 == 0o555
        assert [(folder / name / "a").read_text() for name in ("read-only", "closed")] == ["old", "old"]


def test_a_search_that_could_show_nothing_fails(race, notes, tmp_path_factory):
    with pytest.raises(NeverFired, match="touched nothing"):
        race.explore(lambda: 1, delete(notes))
    with pytest.raises(ZeroDivisionError):
        race.explore(lambda: (notes.exists(), 1 / 0), delete(notes))
    with pytest.raises(FileNotFoundError):
        race.explore(notes.exists, delete(notes.with_name("typo")))
    with pytest.raises(NeverFired, match="no moment 99"):
        race.explore(notes.exists, delete(notes), replay=99)
    with pytest.raises(Misuse, match="can be put back"):
        race.explore(notes.exists, delete(tmp_path_factory.mktemp("elsewhere") / "file"))


def test_a_loop_of_reads_does_not_take_a_run_each(race, notes):
    def bytewise():
        with open(notes, "rb") as stream:
            while stream.read(1):
                pass

    assert race.explore(bytewise, delete(notes)).injected == 4
