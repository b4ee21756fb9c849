import asyncio
import os
import stat
import struct
import subprocess
import sys
import tempfile

import pytest

from stateguard import Guard, Misuse, StateChanged, Unverifiable
from stateguard_adapters.fs import File, displaced_versions
from stateguard_adapters.fs.writing import handle as handle_module
from tests.support.programs import posix_only, unavailable
from tests.support.small_disk import small_disk
from tests.support.unprivileged import NOBODY, give_away, open_folder, unprivileged

pytestmark = pytest.mark.usefixtures("platform")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_read_gives_the_verified_bytes_whatever_happens_to_the_file(handle, path):
    path.write_text("swapped\n")
    assert handle.read_bytes() == b"old\n"


def test_a_handle_follows_its_own_changes_and_leaves_no_litter(state_disk, handle, path):
    handle.write_bytes(b"one")
    handle.write_bytes(handle.read_bytes() + b" two")
    assert contents(path.parent) == {"notes.md": "one two"}
    handle.unlink()
    assert (handle.exists, contents(path.parent)) == (False, {})
    handle.write_bytes(b"")
    handle.rename(path.with_name("moved"))
    assert contents(path.parent) == {"moved": ""}
    assert displaced_versions() == []


@pytest.mark.parametrize(
    "act",
    [
        lambda handle: handle.write_bytes(b"mine"),
        lambda handle: handle.write_bytes(b"mine", in_place=True),
        lambda handle: handle.unlink(),
        lambda handle: handle.rename(handle.path + ".moved"),
    ],
)
def test_an_edit_inside_the_block_refuses_every_change_with_a_diff_and_an_event(handle, path, events, act):
    path.write_text("theirs\n")
    with pytest.raises(StateChanged, match=r"-old\n\+theirs"):
        act(handle)
    assert contents(path.parent) == {"notes.md": "theirs\n"}
    assert (events[-1]["event"], events[-1]["code"]) == ("refusal", "changed")


def test_a_file_deleted_inside_the_block_is_not_brought_back(handle, path):
    path.unlink()
    with pytest.raises(StateChanged, match="removed"):
        handle.write_bytes(b"mine")
    assert contents(path.parent) == {}


def test_a_create_makes_folders_and_loses_to_whoever_was_first(guard, tmp_path):
    mine, contested = File(tmp_path / "a/b/mine"), File(tmp_path / "a/contested")
    with guard.use(guard.check(mine, contested)) as held:
        with pytest.raises(FileNotFoundError):
            held[mine].read_bytes()
        held[mine].write_bytes(b"mine", mode=0o600)
        (tmp_path / "a/contested").write_text("theirs")
        with pytest.raises(StateChanged, match="added"):
            held[contested].write_bytes(b"mine")
    assert stat.S_IMODE(os.stat(mine.path).st_mode) == (0o600 if os.name == "posix" else 0o666)
    assert (tmp_path / "a/contested").read_text() == "theirs"


@pytest.mark.parametrize("rooted", [False, True])
@pytest.mark.parametrize("exists", [False, True])
def test_a_parent_swapped_for_a_link_cannot_redirect_a_write(guard, tmp_path, rooted, exists):
    work, other = tmp_path / "root/work", tmp_path / "other"
    for folder in (work, other):
        folder.mkdir(parents=True)
        if exists:
            (folder / "out.txt").write_text("same")
    before, file = contents(other), File(work / "out.txt", root=work.parent if rooted else None)
    ticket = guard.check(file)
    with guard.use(ticket) as held:
        work.rename(work.with_name("away"))
        work.symlink_to(other)
        with pytest.raises(Unverifiable if rooted else StateChanged):
            held[file].write_bytes(b"mine")
    with pytest.raises(Unverifiable if rooted else StateChanged), guard.use(ticket):
        pass
    assert contents(other) == before
    (work / "out.txt").write_text("unguarded")
    assert contents(other) == {"out.txt": "unguarded"}


@posix_only("owners and extended attributes")
def test_mode_owner_attributes_and_a_symlinked_path_survive_a_write(guard, path):
    give_away(path)
    path.chmod(0o2750)
    os.setxattr(path, "user.note", b"kept")
    link, before = path.with_name("link"), path.stat()
    link.symlink_to(path.name)
    with guard.use(guard.check(File(link))) as held:
        held[File(link)].write_bytes(b"one")
        held[File(link)].write_bytes(b"two")
    after = path.stat()
    assert link.is_symlink() and path.read_text() == "two"
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert os.getxattr(path, "user.note") == b"kept"


@posix_only("POSIX access lists")
def test_an_access_list_is_kept_and_none_is_inherited(handle, path):
    entries = [(0x01, 6, -1), (0x02, 4, NOBODY), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    nobody_may_read = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(path.parent, "system.posix_acl_default", nobody_may_read)
    handle.write_bytes(b"one")
    assert "system.posix_acl_access" not in os.listxattr(path)
    os.removexattr(path.parent, "system.posix_acl_default")
    os.setxattr(path, "system.posix_acl_access", nobody_may_read)
    handle.write_bytes(b"two")
    assert os.getxattr(path, "system.posix_acl_access") == nobody_may_read


def test_hard_links_are_refused_or_written_in_place_but_never_split(handle, path):
    os.link(path, path.with_name("twin"))
    with pytest.raises(Unverifiable, match=r"hard links.*in_place=True") as caught:
        handle.write_bytes(b"new")
    assert caught.value.code == "irreplaceable"
    assert contents(path.parent) == {"notes.md": "old\n", "twin": "old\n"}
    handle.write_bytes(b"n", in_place=True)
    assert contents(path.parent) == {"notes.md": "n", "twin": "n"}
    handle.unlink()
    assert path.with_name("twin").stat().st_nlink == 1
    assert displaced_versions() == []


WRITE = """
    with guard.use(guard.check(File("a"))) as held:
        try:
            held[File("a")].write_bytes(b"new")
        except PermissionError as error:
            print(error.strerror)
        except Unverifiable as refusal:
            print(refusal.code)
            held[File("a")].write_bytes(b"in place", in_place=True)
"""


def test_a_read_only_file_is_not_replaced():
    with open_folder() as folder:
        (folder / "a").write_text("old")
        give_away(folder / "a")
        (folder / "a").chmod(0o444)
        assert (unprivileged(folder, WRITE), contents(folder)) == ("Permission denied", {"a": "old"})


def test_a_file_in_a_closed_folder_is_written_only_in_place():
    with open_folder() as folder:
        (folder / "a").write_text("old")
        give_away(folder / "a")
        folder.chmod(0o555)
        outcome = unprivileged(folder, WRITE)
        folder.chmod(0o777)
        assert (outcome, contents(folder)) == ("irreplaceable", {"a": "in place"})


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can make a file for another user")
def test_someone_elses_file_keeps_its_owner():
    with open_folder() as folder:
        (folder / "a").write_text("old")
        (folder / "a").chmod(0o666)
        assert (unprivileged(folder, WRITE), contents(folder)) == ("irreplaceable", {"a": "in place"})
        assert (folder / "a").stat().st_uid != NOBODY


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path):
    code = """if True:
        from stateguard import Guard
        from stateguard_adapters.fs import File
        with Guard().use(Guard().check(File("a"))) as held:
            held[File("a")].write_bytes(bytes(16 << 20))
    """
    with small_disk(tmp_path) as disk:
        disk.outside("a").write_text("old")
        done = subprocess.run(disk.inside(sys.executable, "-c", code), capture_output=True, text=True)
        assert "No space left" in done.stderr
        assert contents(disk.outside(".")) == {"a": "old"}


def test_unlink_and_rename_act_on_a_symlink_itself(guard, path):
    one, two = File(path.with_name("one")), File(path.with_name("two"))
    os.symlink(path.name, one.path)
    with guard.use(guard.check(one, two)) as held:
        held[one].rename(held[two])
        assert os.readlink(two.path) == path.name and held[two].read_bytes() == b"old\n"
        held[two].unlink()
    assert contents(path.parent) == {"notes.md": "old\n"}


@pytest.mark.parametrize("rooted", [False, True])
def test_a_moved_symlink_gives_no_access_to_what_it_now_leads_to(guard, tmp_path, rooted):
    root = tmp_path / "root"
    (root / "sub").mkdir(parents=True)
    (root / "data").write_text("verified")
    (tmp_path / "data").write_text("never verified")
    (root / "sub/link").symlink_to("../data")
    old, new = (File(root / name, root=root if rooted else None) for name in ("sub/link", "link"))
    with guard.use(guard.check(old, new)) as held:
        held[old].rename(held[new])
        assert held[new].read_bytes() == b"verified"
        with pytest.raises(Unverifiable if rooted else StateChanged):
            held[new].write_bytes(b"mine")
    assert (tmp_path / "data").read_text() == "never verified"


@pytest.mark.parametrize("mode", [0o555, 0o1777], ids=["read-only", "sticky"])
@pytest.mark.parametrize("act", ["unlink()", "rename('new/free')", "rename(held[File('b')])"])
@posix_only("file modes and other users")
def test_a_file_that_cannot_leave_its_folder_changes_nothing_and_is_named(mode, act):
    if mode & stat.S_ISVTX and os.geteuid() != 0:
        pytest.skip("only root can make a file for another user")
    code = f"""
        with guard.use(guard.check(File("closed/a"), File("b"))) as held:
            try:
                held[File("closed/a")].{act}
            except PermissionError as error:
                print(error.filename)
    """
    with open_folder() as folder:
        (folder / "closed").mkdir()
        for name in ("closed/a", "b"):
            (folder / name).write_text(name)
            (folder / name).chmod(0o666)
        (folder / "closed").chmod(mode)
        assert unprivileged(folder, code) == f"{folder}/closed/a"
        assert (sorted(os.listdir(folder)), (folder / "b").read_text()) == (["b", "closed"], "b")
        assert contents(folder / "closed") == {"a": "closed/a"}


def test_a_rename_to_another_file_system_makes_no_folders(handle, path):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == path.stat().st_dev:
        unavailable("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        with pytest.raises(OSError, match="cross-device"):
            handle.rename(f"{other}/new/moved")
        assert os.listdir(other) == []


def test_a_rename_replaces_only_a_version_that_was_verified(guard, path):
    other = path.with_name("other")
    other.write_text("other")
    source, destination, inode = File(path), File(other), path.stat().st_ino
    with guard.use(guard.check(source, destination)) as held:
        with pytest.raises(StateChanged, match="other: added"):
            held[source].rename(other)
        other.write_text("edited")
        with pytest.raises(StateChanged, match="other: changed"):
            held[source].rename(held[destination])
        assert contents(path.parent) == {"notes.md": "old\n", "other": "edited"}
        other.write_text("other")
        held[source].rename(held[destination])
        assert (other.stat().st_ino, other.stat().st_nlink) == (inode, 1)
        held[destination].write_bytes(held[destination].read_bytes() + b"more")
    assert contents(path.parent) == {"other": "old\nmore"}


def test_a_rename_cannot_leave_the_root(guard, path):
    file = File(path, root=path.parent)
    with guard.use(guard.check(file)) as held:
        with pytest.raises(Unverifiable, match="outside the root"):
            held[file].rename("../escaped")
        held[file].rename("sub/moved")
    assert (path.parent / "sub/moved").read_text() == "old\n"


def test_a_file_that_is_open_for_writing_is_busy(platform, handle, path, events, monkeypatch):
    monkeypatch.setattr(handle_module, "BUSY_SECONDS", 0.05)
    with open(path, "ab", buffering=0) as theirs:
        if platform == "linux" or os.name == "nt":
            with pytest.raises(Unverifiable, match="open in another program"):
                handle.write_bytes(b"mine")
            assert events[-1]["code"] == "busy"
            theirs.write(b"theirs")
            assert contents(path.parent) == {path.name: "old\ntheirs"}
            return
        handle.write_bytes(b"mine")
        theirs.write(b"theirs")
    with pytest.raises(StateChanged, match="is kept at"):
        handle.__exit__()
    with open(displaced_versions()[0].kept) as kept:
        assert kept.read() == "old\ntheirs"


def test_observe_mode_logs_a_late_change_and_goes_on(path, events):
    guard, file = Guard(mode="observe", audit=events.append), File(path)
    os.link(path, path.with_name("twin"))
    with guard.use(guard.check(file)) as held:
        path.write_text("theirs")
        held[file].write_bytes(b"mine")
    assert contents(path.parent) == {"notes.md": "mine", "twin": "mine"}
    assert [e["code"] for e in events if e["event"] == "observed"] == ["changed", "irreplaceable"]


def test_without_keep_content_no_replaced_text_is_stored(path, state_home):
    guard, file = Guard(keep_content=False), File(path)
    with guard.use(guard.check(file)) as held:
        held[file].write_bytes(b"mine")
    assert [found for found in state_home.rglob("*") if found.is_file()] == []


def test_misuse_is_named(guard, path, tmp_path):
    file, folder = File(path), File(tmp_path)
    with guard.use(guard.check(file, folder)) as held:
        with pytest.raises(Misuse, match="takes bytes"):
            held[file].write_bytes("text")
        for act in (held[folder].read_bytes, held[folder].unlink, lambda: held[folder].write_bytes(b"")):
            with pytest.raises(IsADirectoryError):
                act()
    with pytest.raises(Misuse, match="after its `with` block"):
        held[file].write_bytes(b"late")


async def test_the_async_twins_leave_the_loop_free(guard, path, monkeypatch):
    loop, file, real_fsync = asyncio.get_running_loop(), File(path), os.fsync

    def fsync_once_the_loop_has_run(fd):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(60)
        real_fsync(fd)

    monkeypatch.setattr(os, "fsync", fsync_once_the_loop_has_run)
    moved = File(path.with_name("moved"))
    async with guard.use(await guard.acheck(file, moved)) as held:
        await held[file].awrite_bytes(b"raise SystemExit(3)")
        await held[file].arename(held[moved])
        assert await held[moved].aread_bytes() == b"raise SystemExit(3)"
        assert (await held[moved].arun(interpreter=[sys.executable])).returncode == 3
        await held[moved].aunlink()
    assert contents(path.parent) == {}


@posix_only("/proc and sh")
def test_no_descriptor_is_left_open(guard, path):
    def once():
        with guard.use(guard.check(File(path, root=path.parent))) as held:
            held[File(path)].write_bytes(b"true")
            held[File(path)].run(interpreter=["sh"])
            path.write_text("theirs")
            with pytest.raises(StateChanged):
                held[File(path)].unlink()

    once()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        once()
    assert len(os.listdir("/proc/self/fd")) < before + 10
