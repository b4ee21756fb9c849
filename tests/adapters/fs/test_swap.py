"""Another writer, or a crash, at each exact moment of a swap."""

import fcntl
import json
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest

from benchmarks.file_races import RACES, race, save_by_rename
from stateguard import Misuse, StateChanged
from stateguard_adapters.fs import File, displaced, displaced_versions, file_support, leases, renames, swap
from tests.support.processes import python
from tests.support.programs import ROOT


@pytest.fixture
def at(monkeypatch):
    """`at(module, name, first, second...)` runs each action just before that call of a function."""
    waiting = []

    def arrange(module, name, *actions):
        real, queue = getattr(module, name), list(actions)
        waiting.append(queue)

        def patched(*arguments):
            if queue and (action := queue.pop(0)):
                action()
            return real(*arguments)

        monkeypatch.setattr(module, name, patched)

    yield arrange
    assert not any(waiting), "a moment never came"


def kept():
    return [Path(version.kept).read_bytes() for version in displaced_versions()]


def only(path):
    assert os.listdir(path.parent) == [path.name]
    return path.read_bytes()


def test_a_save_by_rename_after_the_last_look_is_put_back(state_disk, handle, path, at):
    at(swap, "exchange", lambda: save_by_rename(path, b"theirs"))
    with pytest.raises(StateChanged, match=r"\+theirs"):
        handle.write_bytes(b"mine")
    assert (only(path), kept()) == (b"theirs", [])


def test_a_save_of_the_same_bytes_after_the_last_look_is_no_conflict(handle, path, at):
    at(swap, "exchange", lambda: save_by_rename(path, b"old\n"))
    handle.write_bytes(b"mine")
    assert (only(path), kept()) == (b"mine", [])


def test_a_writer_that_opens_after_the_last_look_lands_on_the_path(handle, path, at):
    writer = threading.Thread(target=path.write_bytes, args=(b"theirs",))

    def start_and_see_it_held_up():
        writer.start()
        deadline = time.monotonic() + 60
        while f":{path.stat().st_ino} " not in "".join(x for x in open("/proc/locks") if "BREAKING" in x):  # noqa: SIM115
            assert time.monotonic() < deadline

    at(swap, "exchange", start_and_see_it_held_up)
    with pytest.raises(StateChanged):
        handle.write_bytes(b"mine")
    writer.join()
    assert only(path) == b"theirs"


def test_a_save_during_the_swap_back_is_kept_and_reported(state_disk, handle, path, events, at):
    at(swap, "exchange", lambda: save_by_rename(path, b"first"), lambda: save_by_rename(path, b"second"))
    with pytest.raises(StateChanged) as caught:
        handle.write_bytes(b"mine")
    (version,) = displaced_versions()
    assert (only(path), kept(), version.path) == (b"first", [b"second"], str(path))
    assert caught.value.code == events[-1]["code"] == "displaced"
    assert version.kept in str(caught.value)


def test_a_folder_that_takes_the_name_is_put_back(handle, path, at):
    at(swap, "exchange", lambda: (path.unlink(), path.mkdir(), (path / "inner").write_text("theirs")))
    with pytest.raises(StateChanged, match=r"\+directory"):
        handle.write_bytes(b"mine")
    assert only(path / "inner") == b"theirs"


def test_a_chmod_after_the_last_look_survives(handle, path, at):
    at(swap, "exchange", lambda: path.chmod(0o640))
    handle.write_bytes(b"mine")
    assert (only(path), path.stat().st_mode & 0o777) == (b"mine", 0o640)


@pytest.mark.parametrize(
    ("step", "act"), [("rename", lambda h: h.unlink()), ("rename_if_free", lambda h: h.rename(h.path + ".moved"))]
)
def test_a_delete_or_move_puts_back_what_it_did_not_verify(platform, handle, path, at, step, act):
    at(swap, step, lambda: save_by_rename(path, b"theirs"))
    with pytest.raises(StateChanged):
        act(handle)
    assert only(path) == b"theirs"


def test_a_save_to_the_new_name_just_after_a_move_stays_there(handle, path, at):
    moved = path.with_name("moved")
    at(swap, "read_entry", None, lambda: save_by_rename(moved, b"theirs"))
    handle.rename(moved)
    assert only(moved) == b"theirs"


def test_a_parent_swapped_after_the_last_look_redirects_nothing(platform, guard, tmp_path, at):
    for name in ("work", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "out").write_text("same")
    work, file = tmp_path / "work", File(tmp_path / "work/out")
    at(swap, "exchange", lambda: (work.rename(tmp_path / "away"), work.symlink_to("other")))
    with guard.use(guard.check(file)) as held:
        held[file].write_bytes(b"mine")
    assert (only(tmp_path / "other/out"), only(tmp_path / "away/out")) == (b"same", b"mine")


def late_writer(path):
    """A program that has looked the name up and not yet opened it: no lease can see that."""
    pinned = os.open(path, os.O_PATH)

    def write():
        Path(f"/proc/self/fd/{pinned}").write_bytes(b"late")
        os.close(pinned)

    return write


def test_a_write_that_lands_on_the_replaced_version_is_raised_when_the_block_ends(state_disk, guard, path):
    write, file = late_writer(path), File(path)
    with pytest.raises(StateChanged, match="is kept at") as caught, guard.use(guard.check(file)) as held:
        held[file].write_bytes(b"mine")
        write()
    assert (caught.value.code, only(path), kept()) == ("displaced", b"mine", [b"late"])


def test_one_that_lands_after_the_block_is_listed_and_logged(state_disk, guard, path, caplog):
    write, file = late_writer(path), File(path)
    with guard.use(guard.check(file)) as held:
        held[file].write_bytes(b"mine")
    write()
    assert kept() == [b"late"]
    assert displaced_versions()[0].kept in caplog.text


def test_the_portable_path_puts_back_a_write_in_place(handle, path, at, monkeypatch):
    monkeypatch.setenv("STATEGUARD_PORTABLE", "1")
    at(swap, "exchange", lambda: path.write_bytes(b"theirs"))
    with pytest.raises(StateChanged):
        handle.write_bytes(b"mine")
    assert only(path) == b"theirs"


def test_the_portable_path_has_a_window_of_two_calls_for_a_save_by_rename(handle, path, at, monkeypatch):
    monkeypatch.setenv("STATEGUARD_PORTABLE", "1")
    at(renames, "rename", lambda: save_by_rename(path, b"theirs"))
    handle.write_bytes(b"mine")
    assert (only(path), kept()) == (b"mine", [])


def test_a_file_system_that_refuses_every_lease_is_not_taken_for_busy(handle, path, monkeypatch):
    def refuse(fd, command, *rest, real=fcntl.fcntl):
        if command == fcntl.F_SETLEASE:
            raise BlockingIOError
        return real(fd, command, *rest)

    monkeypatch.setattr(leases, "_working", {})
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    handle.write_bytes(b"mine")
    assert only(path) == b"mine"
    assert file_support(path.parent)["leases"] is False


def test_a_file_system_without_hard_links_still_works(handle, path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setenv("STATEGUARD_PORTABLE", "1")
    monkeypatch.setattr(os, "link", refuse)
    handle.write_bytes(b"mine")
    handle.rename(path.with_name("moved"))
    assert only(path.with_name("moved")) == b"mine"


CRASH = """
    import os, signal, sys
    from stateguard import Guard
    from stateguard_adapters.fs import File, renames, swap

    def count(function):
        def counted(*arguments, **options):
            result = function(*arguments, **options)
            if not (left := steps.pop()):
                os.kill(os.getpid(), signal.SIGKILL)
            steps.append(left - 1)
            return result
        return counted

    guard, file, steps = Guard(), File(sys.argv[1]), [int(sys.argv[2])]
    with guard.use(guard.check(file)) as held:
        real_write = os.write
        os.write = count(lambda fd, data: real_write(fd, data[:40_000]))
        os.replace, os.link, os.fsync = map(count, (os.replace, os.link, os.fsync))
        renames.in_one_step = count(renames.in_one_step)
        held[file].write_bytes(b"new" * 20_000)
"""


def test_a_crash_at_any_step_leaves_a_whole_file_and_the_next_run_tidies_up(platform, path):
    seen = set()
    for step in range(40):
        path.write_bytes(b"old")
        with python(CRASH, path, step) as child:
            status = child.wait(120)
        seen.add(path.read_bytes())
        assert kept() == []
        assert only(path) and path.stat().st_nlink == 1
        if status != -signal.SIGKILL:
            break
    assert (status, seen) == (0, {b"old", b"new" * 20_000})
    assert step > 5


def test_a_failed_write_in_place_leaves_the_old_content_listed(handle, at):
    def fail():
        raise OSError("the disk went away")

    at(swap, "write_all", fail)
    with pytest.raises(OSError, match="went away"):
        handle.write_bytes(b"mine", in_place=True)
    assert kept() == [b"old\n"]


def test_replaced_versions_go_after_a_minute_and_displaced_ones_after_a_month(guard, path, state_home, monkeypatch):
    write, file, now = late_writer(path), File(path), time.time()
    with guard.use(guard.check(file)) as held:
        held[file].write_bytes(b"one")
        held[file].write_bytes(b"two")
    write()
    for age, expected in [(0, {b"late", b"one"}), (120, {b"late"}), (displaced.KEPT_SECONDS + 120, set())]:
        monkeypatch.setattr(time, "time", lambda age=age: now + age)
        displaced_versions()
        files = [found for found in (state_home / "displaced").rglob("*") if found.is_file()]
        assert {found.read_bytes() for found in files if not found.suffix} == expected
        assert len(files) == 2 * len(expected)
    assert (state_home / "displaced").stat().st_mode & 0o777 == 0o700


def test_the_first_record_format_opens_and_a_newer_one_is_left_alone(state_home):
    record = state_home / f"displaced/{time.time_ns()}-00000000.json"
    record.parent.mkdir()
    shutil.copy(ROOT / "tests/fixtures/formats/displaced-v1.json", record)
    assert [version.path for version in displaced_versions()] == ["/project/notes.md"]
    record.write_text(json.dumps({"version": 2}))
    with pytest.raises(Misuse, match="version 2 is newer"):
        displaced_versions()
    assert record.exists()


def test_support_is_found_by_trying_and_leaves_nothing(platform, tmp_path):
    found = file_support(tmp_path)
    assert found["resolution by descriptor"]
    assert {found[name] for name in ("atomic exchange", "leases", "sealed execution", "inotify")} == {
        platform == "linux"
    }
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("name", RACES)
def test_a_racing_process_beats_plain_code_and_never_a_handle(name):
    assert any(race(name, "unguarded", 200, seed)["wrong"] for seed in range(20))
    raced = acted = 0
    for seed in range(20):
        count = race(name, "handle", 200, seed)
        assert count["wrong"] == 0
        raced, acted = raced + count["refused"], acted + count["fine"]
        if raced and (acted or "open already" in name):
            return
    pytest.fail(f"the race was one-sided: {raced} refused, {acted} went ahead")
