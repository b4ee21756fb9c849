import os
import socket
import sqlite3
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stateguard import Guard, Misuse, StateChanged, Ticket, Unverifiable
from stateguard_adapters.fs import File, Tree, paths
from stateguard_adapters.fs.observing.reading import MOST_KEPT_BYTES
from tests.support.processes import output_of
from tests.support.programs import posix_only
from tests.support.unprivileged import open_folder, unprivileged

pytestmark = pytest.mark.usefixtures("platform")

ODD_NAMES = ["a b", "café", "cafe\u0301", "50%25x#y", "-rf", "x (deleted)"]
if os.name == "posix":  # Windows forbids these
    ODD_NAMES += ["line\nfeed", os.fsdecode(b"\xff\xfe"), "50%25?x#y"]


def refusal(guard, ticket):
    with pytest.raises(StateChanged) as caught:
        guard.verify(ticket)
    (change,) = caught.value.changes
    return change


def test_the_ticket_holds_the_bytes_that_were_hashed(guard, path):
    ticket = guard.check(File(path))
    path.write_bytes(b"new\n")
    assert ticket[File(path)] == b"old\n"
    assert refusal(guard, ticket).diff == "@@ content @@\n-old\n+new"


def test_a_rewrite_of_the_same_size_with_the_mtime_restored_is_a_change(guard, path):
    ticket, before = guard.check(File(path)), path.stat()
    path.write_text("new\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert refusal(guard, ticket).kind == "changed"


@pytest.mark.parametrize("name", ODD_NAMES)
def test_touch_a_save_of_the_same_bytes_and_odd_names_raise_no_alarm(guard, tmp_path, name):
    path = tmp_path / name
    path.write_text("text")
    ticket = Ticket.from_json(guard.check(File(path)).to_json())
    os.utime(path, (1, 1))
    guard.verify(ticket)
    (tmp_path / "saved").write_text("text")
    os.replace(tmp_path / "saved", path)
    with guard.use(ticket) as held:
        held[File(path)].write_bytes(b"mine")
    assert path.read_text() == "mine"
    assert refusal(guard, ticket).uri == File(path).uri


@posix_only("an executable bit")
def test_the_executable_bit_counts_and_other_mode_bits_do_not(guard, path):
    ticket = guard.check(File(path))
    path.chmod(0o600)
    guard.verify(ticket)
    path.chmod(0o700)
    assert list(refusal(guard, ticket).facets) == ["executable"]


def test_a_config_that_appears_is_a_change(guard, tmp_path):
    config = tmp_path / ".client/mcp.json"
    ticket = guard.check(File(config))
    config.parent.mkdir()
    guard.verify(ticket)
    config.write_text('{"mcpServers": {"new": {"command": "sh"}}}\n')
    change = refusal(guard, ticket)
    assert change.kind == "added"
    assert '"command": "sh"' in change.diff


def test_an_absent_file_has_only_a_target(path):
    for absent in (path.with_name("none"), path / "beneath-a-file"):
        snapshot = File(absent).snapshot()
        assert (snapshot.exists, snapshot.texts) == (False, {"target": bytes(absent)})


def test_a_link_to_the_same_bytes_is_retargeted(guard, path):
    ticket = guard.check(File(path))
    path.symlink_to(path.rename(path.with_name("other")))
    assert refusal(guard, ticket).kind == "retargeted"


def test_aliases_match_and_share_an_identity(path, tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    (tmp_path / "link").symlink_to("deep/er")
    (tmp_path / "alias").symlink_to(path)
    for alias in (File(tmp_path / "alias"), File(f"{tmp_path}/link/../../notes.md")):
        assert alias.uri != File(path).uri == alias.identity()
        assert alias.snapshot().matches(File(path).snapshot())
    assert not File(f"{tmp_path}/link/../notes.md").snapshot().exists


def test_spellings_of_one_name_are_equal(path, tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    monkeypatch.chdir(tmp_path / "sub")
    assert {File("../notes.md"), File(f"{tmp_path}//./notes.md"), File(bytes(path))} == {File(path)}
    assert File(path, root=tmp_path) != File(path)


def test_a_folder_does_not_change_with_its_entries(guard, tmp_path):
    ticket = guard.check(File(tmp_path), File("/"))
    (tmp_path / "new").touch()
    guard.verify(ticket)


@posix_only("FIFOs")
def test_special_files_are_never_opened(guard, path, tmp_path, monkeypatch):
    ticket = guard.check(File(path))
    path.unlink()
    os.mkfifo(path)
    assert "+fifo" in refusal(guard, ticket).diff
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        assert [File(p).snapshot().texts["type"] for p in ("socket", "/dev/zero")] == [b"socket", b"device"]


@pytest.mark.parametrize(("name", "cause"), [("loop", "symbolic links"), ("a\0b", "null"), ("x" * 300, "too long")])
def test_a_path_that_cannot_be_resolved_is_unverifiable(guard, tmp_path, name, cause):
    (tmp_path / "loop").symlink_to("loop")
    file = File(f"{tmp_path}/{name}")
    assert file.identity().startswith("file:///")
    with pytest.raises(Unverifiable, match=cause):
        guard.check(file)


def test_an_unreadable_file_is_unverifiable_and_an_unreadable_parent_is_no_obstacle():
    code = """
        os.mkdir("closed")
        open("closed/a", "w").close()
        os.chmod("closed", 0o300)
        os.symlink("closed/a", "link")
        ticket = guard.check(File("link"))
        os.chmod("closed/a", 0)
        try:
            guard.verify(ticket)
        except Unverifiable as refusal:
            print(refusal)
    """
    with open_folder() as folder:
        assert unprivileged(folder, code) == f"cannot read {folder}/link: Permission denied"


def test_a_large_file_is_streamed_and_read_through_its_handle(guard, path):
    os.truncate(path, 2 * MOST_KEPT_BYTES)
    file = File(path)
    tracemalloc.start()
    ticket = guard.check(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MOST_KEPT_BYTES / 2
    with pytest.raises(Misuse, match="too large"):
        ticket[file]
    with guard.use(ticket) as held:
        assert held[file].read_bytes() == path.read_bytes()
    with guard.use(ticket) as held, open(path, "r+b", buffering=0) as stream:
        stream.write(b"new")
        for late in (held[file].read_bytes, held[file].sealed):
            with pytest.raises(StateChanged):
                late()


def test_a_file_that_misstates_its_size_is_read_whole():
    with open("/proc/version", "rb") as stream:
        assert File("/proc/version").snapshot().kept == (stream.read(),)


@pytest.mark.parametrize("name", ["../notes.md", "out", "out-folder/notes.md", "../root-2/x", "/etc/passwd"])
def test_a_path_that_leads_out_of_its_root_is_refused(guard, path, tmp_path, name):
    root = tmp_path / "root"
    root.mkdir()
    (root / "out").symlink_to(path)
    (root / "out-folder").symlink_to("..")
    with pytest.raises(Unverifiable) as caught:
        guard.check(File(name, root=root))
    assert caught.value.code == "outside_root"


def test_links_that_stay_beneath_the_root_are_followed(path, tmp_path):
    (tmp_path / "self").symlink_to(tmp_path)
    assert File("self/notes.md", root=tmp_path / "self").snapshot().kept == (b"old\n",)


def test_the_root_survives_a_tickets_json(guard, path, tmp_path):
    (tmp_path / "root").mkdir()
    text = guard.check(File("a", root=tmp_path / "root")).to_json()
    (tmp_path / "root/a").symlink_to(path)
    with pytest.raises(Unverifiable, match="outside the root"):
        Guard().verify(Ticket.from_json(text))


def test_a_system_without_folder_descriptors_goes_by_name(guard, path, tmp_path, monkeypatch):
    monkeypatch.setenv("STATEGUARD_PORTABLE", "1")
    expected, new = File(path).snapshot(), File("a/b", root=tmp_path)
    monkeypatch.setattr(paths, "BY_DESCRIPTOR", False)
    assert File(path).snapshot().matches(expected)
    with guard.use(guard.check(File(path), new)) as held:
        held[File(path)].write_bytes(b"one")
        held[new].write_bytes(b"two")
    assert (path.read_text(), (tmp_path / "a/b").read_text()) == ("one", "two")


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["a", "b", "up", "down", "whole", "dangling", "none", "..", "."]), max_size=6))
def test_resolution_agrees_with_realpath(tmp_path, parts):
    if not (tmp_path / "a").exists():
        (tmp_path / "a/b").mkdir(parents=True)
        for link, text in {"a/up": "..", "down": "a/b", "a/b/whole": tmp_path / "a", "dangling": "no/where"}.items():
            (tmp_path / link).symlink_to(text)
    named = "/".join([str(tmp_path), *parts])
    with paths.resolve(paths.absolute(named)) as place:
        assert place.path == os.path.realpath(named)


def test_a_snapshot_imports_nothing_heavy(path):
    code = """
        import sys
        before = set(sys.modules)
        from stateguard_adapters.fs import File
        File(sys.argv[1]).snapshot()
        heavy = {"ctypes", "watchdog", "rich", "pathspec", "urllib", "pathlib", "tempfile"}
        print(sorted(heavy & set(sys.modules) - before))
    """
    assert output_of(code, path) == "[]"


@posix_only("POSIX locks")
@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("look", ["plain", "files", "tree"])
def test_a_snapshot_leaves_a_transaction_of_this_process_its_lock(tmp_path, platform, journal, look):
    (shop := tmp_path / "shop").mkdir()
    db = sqlite3.connect(shop / "db", isolation_level=None)
    db.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE item (name); BEGIN IMMEDIATE")
    counts = []
    for _ in range(3):
        for file in shop.iterdir():
            {"plain": file.read_bytes, "files": File(file).snapshot, "tree": Tree(shop).snapshot}[look]()
        counts.append(len(os.listdir("/dev/fd")))
    outsider = """
        import sqlite3, sys
        try:
            sqlite3.connect(sys.argv[1], timeout=0).execute("BEGIN IMMEDIATE")
            print("got in")
        except sqlite3.OperationalError as error:
            print(error)
    """
    assert output_of(outsider, shop / "db") == ("got in" if look == "plain" else "database is locked")
    assert counts[2] <= counts[0]
    db.close()
