import asyncio
import contextlib
import errno
import os
import queue
import threading
import time
from pathlib import Path

import pytest

from stateguard import Guard, Misuse, StateChanged, Ticket, Unverifiable, Value
from stateguard_adapters.fs import File, Tree, file_support
from stateguard_adapters.fs.watching import inotify, watchdog_watcher
from stateguard_adapters.fs.watching.inotify_watcher import InotifyWatcher

#: So long that only an event can prompt a look.
NEVER = 3600
PATIENCE = 60


def counting(looks):
    """A resource that tells of each look at it. Listed last, it shows that the others have been seen."""
    return Value("looks", lambda: looks.put(None))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("kind", [File, Tree])
def test_a_change_is_announced_by_its_event(platform, guard, path, events, kind, strict):
    heard, looks = queue.SimpleQueue(), queue.SimpleQueue()
    ticket = guard.check(kind(path if kind is File else path.parent), counting(looks))
    looks.get()
    with guard.watch(ticket, heard.put, refuse_reverted=strict, interval=NEVER) as watch:
        looks.get(timeout=PATIENCE)
        assert watch.stale is None
        with open(path, "a") as stream:
            stream.write("more\n")
        refusal = heard.get(timeout=PATIENCE)
        assert watch.stale is refusal
    assert refusal.changes[0].diff.endswith("+more")
    assert events[-1]["event"] == "stale"


def test_closing_one_watch_leaves_another_on_the_same_file_at_work(guard, path):
    looks = queue.SimpleQueue()
    ticket = guard.check(File(path), counting(looks))
    looks.get()
    with guard.watch(ticket, interval=NEVER) as watch:
        looks.get(timeout=PATIENCE)
        guard.watch(guard.check(File(path))).close()
        path.write_text("new")
        assert watch.wait_stale(PATIENCE).code == "changed"


def test_a_ticket_that_is_stale_already_expires_or_holds_a_value_is_announced_too(guard, path):
    prices = [1]
    tickets = guard.check(File(path)), guard.check(File("/"), ttl=0.1), guard.check(Value("price", lambda: prices[-1]))
    path.unlink()
    watches = [guard.watch(ticket, interval=every) for ticket, every in zip(tickets, (NEVER, NEVER, 0.01), strict=True)]
    prices.append(2)
    assert [watch.wait_stale(PATIENCE).code for watch in watches] == ["changed", "expired", "changed"]
    for watch in watches:
        watch.close()


def rewrite(path):
    path.write_text("evil\n")
    path.write_text("old\n")


def swap(path):
    path.rename(f"{path}.away")
    path.symlink_to("/")
    path.unlink()
    os.rename(f"{path}.away", path)


@pytest.mark.parametrize("kind", [File, Tree])
@pytest.mark.parametrize("disturb", [rewrite, swap])
def test_a_change_undone_a_moment_before_the_verify_is_refused_on_request(platform, guard, path, kind, disturb):
    ticket = guard.check(kind(path if kind is File else path.parent))
    with guard.watch(ticket, refuse_reverted=True, interval=NEVER):
        guard.verify(ticket)
        disturb(path)
        with pytest.raises(StateChanged) as caught, guard.use(Ticket.from_json(ticket.to_json())):
            pass
    assert (File(path).uri, "reverted") in [(change.uri, change.kind) for change in caught.value.changes]
    with pytest.raises(StateChanged, match="reverted"):
        guard.verify(ticket)
    Guard().verify(ticket)


def test_without_that_request_an_undone_change_passes(guard, path):
    ticket = guard.check(File(path))
    with guard.watch(ticket):
        rewrite(path)
        guard.verify(ticket)


@pytest.fixture
def no_listener(monkeypatch):
    """Leave every event in the kernel's queue until the verify asks."""
    monkeypatch.setattr(InotifyWatcher, "_listen", lambda self: None)
    monkeypatch.setattr("stateguard.core.guarding.watch.Watch._run", lambda *_: None)


@pytest.mark.parametrize("what", ["grandparent", "link", "hard link", "absent"])
def test_every_way_to_a_file_is_watched(no_listener, guard, tmp_path, what):
    real = tmp_path / "a/b/notes"
    real.parent.mkdir(parents=True)
    real.write_text("old\n")
    (tmp_path / "link").symlink_to("a")
    os.link(real, tmp_path / "twin")
    ticket = guard.check(File(tmp_path / "link/b/notes"), File(tmp_path / "a/none"))
    with guard.watch(ticket, refuse_reverted=True):
        {
            "grandparent": lambda: swap(tmp_path / "a"),
            "link": lambda: swap(tmp_path / "link"),
            "hard link": lambda: rewrite(tmp_path / "twin"),
            "absent": lambda: ((tmp_path / "a/none").touch(), (tmp_path / "a/none").unlink()),
        }[what]()
        with pytest.raises(StateChanged, match="reverted"):
            guard.verify(ticket)


def test_touch_reads_neighbours_and_excluded_files_raise_no_alarm(no_listener, guard, path, tmp_path):
    (tmp_path / "build").mkdir()
    ticket = guard.check(File(path), Tree(tmp_path, exclude=["build", "*.log"]))
    with guard.watch(ticket, refuse_reverted=True):
        path.touch()
        path.read_text()
        for name in ("x.log", "build/x"):
            rewrite(tmp_path / name)
        guard.verify(ticket)
    rewrite(path)
    guard.verify(ticket)


def test_a_guarded_write_to_an_excluded_file_raises_no_alarm(platform, guard, path, tmp_path):
    log, ticket = File(tmp_path / "x.log"), guard.check(Tree(tmp_path, exclude="*.log"))
    with guard.watch(ticket, refuse_reverted=True):
        with guard.use(guard.check(log)) as held:
            held[log].write_bytes(b"one")
            held[log].write_bytes(b"two")
        file_support(tmp_path)
        guard.verify(ticket)
        (tmp_path / ".stateguard-0123456789abcdef.tmp").touch()
        with pytest.raises(StateChanged, match="added"):
            guard.verify(ticket)


def test_a_flood_of_equal_events_is_judged_once(tmp_path):
    with contextlib.closing(inotify.Inotify()) as events:
        events.add(str(tmp_path), inotify.MODIFY)
        with open(tmp_path / "a.log", "wb", buffering=0) as one, open(tmp_path / "b.log", "wb", buffering=0) as two:
            for stream in [one, two] * 1000:
                stream.write(b".")
        assert [name for _, _, name in events.events()] == ["a.log", "b.log"]


def test_an_overflow_is_never_taken_for_unchanged(no_listener, guard, path, tmp_path):
    ticket = guard.check(Tree(tmp_path, exclude="*.log"))
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with guard.watch(ticket, refuse_reverted=True):
        with open(tmp_path / "a.log", "wb", buffering=0) as one, open(tmp_path / "b.log", "wb", buffering=0) as two:
            for _ in range(room // 2 + 1):
                one.write(b".")
                two.write(b".")
        rewrite(path)
        with pytest.raises(Unverifiable, match="too many events"):
            guard.verify(ticket)


def test_events_that_watchdog_lost_are_never_taken_for_unchanged(guard, path, monkeypatch):
    monkeypatch.setenv("STATEGUARD_PORTABLE", "1")
    ticket = guard.check(File(path))
    with guard.watch(ticket, refuse_reverted=True, interval=NEVER) as watch:
        watch._watchers[0].dispatch(watchdog_watcher.events.EventsLostEvent(str(path.parent)))
        assert watch.wait_stale(PATIENCE).code == "watch_failed"
        with pytest.raises(Unverifiable, match="too many events"):
            guard.verify(ticket)


@pytest.fixture
def no_watches_left(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(inotify.Inotify, "add", refuse)
    monkeypatch.setattr(watchdog_watcher.Observer, "schedule", refuse)


def test_exhausted_watches_are_never_taken_for_unchanged(platform, no_watches_left, guard, path):
    ticket = guard.check(File(path))
    with guard.watch(ticket, refuse_reverted=True) as watch:
        with pytest.raises(Unverifiable, match="max_user_watches"):
            guard.verify(ticket)
        assert watch.wait_stale(PATIENCE).code == "watch_failed"


def test_early_warning_goes_on_without_watches(no_watches_left, guard, path):
    with guard.watch(guard.check(File(path)), interval=0.01) as watch:
        assert watch.wait_stale(0.1) is None
        path.write_text("new")
        assert watch.wait_stale(PATIENCE).code == "changed"


def test_a_state_that_passes_within_a_moment_is_not_announced(guard):
    answers, looked = ["same", "mid-save"], threading.Event()

    def fetch():
        if not answers:
            looked.set()
        return answers.pop(0) if answers else "same"

    with guard.watch(guard.check(Value("text", fetch)), interval=NEVER) as watch:
        assert looked.wait(PATIENCE)
        assert watch.wait_stale(0.2) is None


async def test_an_async_screen_hears_on_its_own_loop(guard, path):
    heard = asyncio.Queue()
    async with await guard.awatch(await guard.acheck(File(path)), heard.put) as watch:
        assert await watch.await_stale(0.01) is None
        path.write_text("new")
        assert await watch.await_stale(PATIENCE) is await asyncio.wait_for(heard.get(), PATIENCE)


@pytest.mark.parametrize("strict", [False, True])
def test_closing_frees_waiters_and_descriptors(guard, path, strict):
    ticket = guard.check(File(path))
    guard.watch(ticket, refuse_reverted=strict).close()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        with guard.watch(ticket, refuse_reverted=strict) as watch:
            pass
        watch.close()
        assert watch.wait_stale() is None
    deadline = time.monotonic() + PATIENCE
    while len(os.listdir("/proc/self/fd")) >= before + 10:  # a last look may still be under way
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert not guard._watches


@pytest.mark.parametrize("options", [{"interval": 0}, {"on_stale": "print"}])
def test_bad_options_are_misuse(guard, path, options):
    with pytest.raises(Misuse):
        guard.watch(guard.check(File(path)), **options)
