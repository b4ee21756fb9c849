import mmap
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard import Guard, Misuse, StateChanged, Ticket, Unverifiable
from stateguard.adapter import label
from stateguard_adapters.fs import Tree, file_support
from stateguard_adapters.fs.observing import scan, walk
from stateguard_adapters.fs.observing.selection import Patterns, literal
from tests.support.processes import output_of
from tests.support.programs import posix_only, program, unavailable
from tests.support.unprivileged import open_folder, unprivileged


def make(top, *names, text="text\n"):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def changes(guard, ticket, top):
    try:
        guard.verify(ticket)
    except StateChanged as refusal:
        return {label(change.uri).removeprefix(f"{top}/"): change.kind for change in refusal.changes}
    return {}


def files(guard, tree):
    with guard.use(guard.check(tree)) as held:
        return list(held[tree])


def test_every_kind_of_change_is_listed(platform, guard, tmp_path):
    make(tmp_path, "same", "edited", "gone", "mode", "sub/deep")
    (tmp_path / "link").symlink_to("same")
    ticket = guard.check(Tree(tmp_path))
    make(tmp_path, "edited", "sub/deep", "sub/new", text="other\n")
    (tmp_path / "gone").unlink()
    (tmp_path / "mode").chmod(0o755)
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("edited")
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "fifo")
    assert changes(guard, ticket, tmp_path) == {
        **dict.fromkeys(["edited", "mode", "sub/deep"], "changed"),
        **dict.fromkeys(["empty", "fifo", "sub/new"], "added"),
        "gone": "removed",
        "link": "retargeted",
    }
    with pytest.raises(StateChanged, match=r"edited: changed\n@@ content @@\n-text\n\+other"):
        guard.verify(Ticket.from_json(ticket.to_json()))


def test_touch_a_save_of_the_same_bytes_and_odd_names_raise_no_alarm(platform, guard, tmp_path):
    names = ["a b.py", "é/é.py", "%41&=#.py"]
    if os.name == "posix":  # Windows forbids these
        names += ["line\nfeed/x\n.py", os.fsdecode(b"\xff.py"), "%41?&=#.py"]
    names.sort()
    make(tmp_path, *names)
    tree = Tree(tmp_path, include="*.py")
    ticket = Ticket.from_json(guard.check(tree).to_json())
    make(tmp_path, *names)
    os.utime(tmp_path / names[0], (1, 1))
    guard.verify(ticket)
    assert files(guard, tree) == names


def test_links_are_recorded_and_never_followed(platform, guard, tmp_path):
    make(tmp_path, "top/sub/a", "outside/a")
    top = tmp_path / "top"
    (top / "loop").symlink_to(".")
    ticket = guard.check(Tree(top))
    shutil.rmtree(top / "sub")
    (top / "sub").symlink_to("../outside")
    assert changes(guard, ticket, top) == {"sub": "retargeted", "sub/a": "removed"}


def test_the_top_can_be_absent_retargeted_or_outside_its_root(guard, tmp_path):
    make(tmp_path, "root/real/a", "outside/a")
    top = tmp_path / "root/top"
    absent, rooted = guard.check(Tree(top)), guard.check(Tree("top", root=top.parent))
    top.symlink_to("real")
    assert changes(guard, absent, top) == {f"tree://{top}": "added", "a": "added"}
    linked = guard.check(Tree(top))
    top.unlink()
    top.symlink_to("../outside")
    assert changes(guard, linked, top) == {f"tree://{top}": "retargeted"}
    with pytest.raises(Unverifiable, match="outside the root"):
        Guard().verify(Ticket.from_json(rooted.to_json()))


def test_patterns_choose_what_counts_and_survive_a_tickets_json(guard, tmp_path):
    make(tmp_path, "a.py", "a.txt", "src/b.py", "src/gen_b.py", "src/gen_keep.py", "build/c.py")
    tree = Tree(tmp_path, include=["*.py"], exclude=["./build/", "gen_*", "!gen_keep.py"])
    assert files(guard, tree) == ["a.py", "src/b.py", "src/gen_keep.py"]
    assert files(guard, Tree(tmp_path, include=["src/", "!gen_*"])) == ["src/b.py"]
    ticket = Ticket.from_json(guard.check(tree).to_json())
    make(tmp_path, "a.txt", "build/d.py", "__pycache__/a.pyc", "new/e.py", text="new")
    assert changes(Guard(), ticket, tmp_path) == {"new/e.py": "added"}


@pytest.mark.parametrize("pattern", ["", ".", "# note", "../up", "a\\", 3, [None]])
def test_a_pattern_that_cannot_match_is_misuse(tmp_path, pattern):
    with pytest.raises(Misuse):
        Tree(tmp_path, exclude=pattern)


NAMES = st.text("ab *?[]!#&=%\\é\n", min_size=1)


@settings(derandomize=True, deadline=None)
@given(NAMES, st.lists(NAMES.map(literal), max_size=2), st.booleans(), st.booleans())
def test_a_tree_is_rebuilt_from_its_uri(name, patterns, gitignore, rooted):
    tree = Tree(f"/{name}", exclude=patterns, gitignore=gitignore, trust_stat=True, root="/" if rooted else None)
    assert vars(Tree.from_uri(tree.uri)) == vars(tree)


@settings(derandomize=True, deadline=None)
@given(NAMES, NAMES)
def test_a_literal_pattern_matches_one_name(name, other):
    patterns = Patterns([literal(name)])
    assert patterns.verdict(name, False)
    assert bool(patterns.verdict(other, False)) == (name == other)


IGNORES = [
    "*.log\n!keep.log\n",
    "\ufeff/a.txt\r\nbuild/\r\n",
    "build/*\n!build/keep.log\n",
    "build/**\n!build/keep.log\n",
    "*\n!*/\n!*.txt\n",
    "src/**/b.txt\n# note\n\nbroken\\\n",
    "build\n!build/keep.log\n",
    "*.log\n!build/\n",
    "**/deep\n",
    "**\n!src\n!src/**\n",
    "[ab].tx?  \n!/src/[!a].txt\n",
    "src/**/\n",
    "src/*\n!src/deep\n",
    "[[:alpha:]].[[:digit:]t]xt\n[![:lower:]]*.log\n",
    "*[!x]a.txt\n",
]


@pytest.mark.parametrize("text", IGNORES)
@pytest.mark.parametrize("top", ["", "src"])
def test_gitignore_leaves_out_what_git_does(guard, tmp_path, text, top):
    git = [program("git"), "-c", "core.excludesFile=/dev/null", "-C"]
    subprocess.run([*git, tmp_path, "init", "-q"], check=True)
    for folder in ("", "build/", "src/", "src/deep/", "src/build/", "cache/"):
        make(tmp_path, *(folder + name for name in ("a.txt", "b.txt", "x.log", "keep.log", "local")))
    make(tmp_path, ".gitignore", text=text)
    make(tmp_path, "src/deep/.gitignore", text="!x.log\n/b.txt")
    make(tmp_path, "cache/.gitignore", text="*")
    make(tmp_path, ".git/info/exclude", text="local")
    listed = subprocess.check_output([*git, tmp_path / top, "ls-files", "-o", "--exclude-standard"], text=True)
    assert files(guard, Tree(tmp_path / top, gitignore=True)) == sorted(listed.split())


def test_a_worktree_and_a_repository_inside_another_follow_their_own_rules(guard, tmp_path):
    git = [program("git"), "-c", "user.name=a", "-c", "user.email=a@localhost", "-C", tmp_path / "main"]
    make(tmp_path, "main/.gitignore", text="lib/")
    for command in ("init -q", "commit -q --allow-empty -m first", "worktree add -q ../linked", "init -q inner"):
        subprocess.run([*git, *command.split()], check=True)
    make(tmp_path, "main/.git/info/exclude", text="*.log")
    make(tmp_path, "main/inner/.git/info/exclude", text="*.tmp")
    for folder in ("main", "main/inner", "linked"):
        make(tmp_path / folder, "lib/a", "b.log", "c.tmp")
    assert files(guard, Tree(tmp_path / "linked", gitignore=True)) == ["c.tmp", "lib/a"]
    assert files(guard, Tree(tmp_path / "main", gitignore=True)) == [
        ".gitignore",
        "c.tmp",
        "inner/b.log",
        "inner/lib/a",
    ]


def test_a_folder_that_is_named_counts_even_if_git_ignores_it(guard, tmp_path):
    make(tmp_path, ".git/HEAD", "build/a")
    make(tmp_path, ".gitignore", text="build/")
    assert files(guard, Tree(tmp_path / "build", gitignore=True)) == ["a"]


@pytest.mark.parametrize("state", ["state", ".local/state/stateguard"])
def test_the_state_folder_is_left_out_with_the_folders_made_for_it(tmp_path, monkeypatch, state):
    monkeypatch.setenv("STATEGUARD_HOME", str(tmp_path / state))
    make(tmp_path, "a")
    guard = Guard(tmp_path / state / "state.db")
    ticket = guard.check(Tree(tmp_path))
    guard.verify(ticket)
    assert os.listdir(tmp_path / state)
    make(tmp_path, ".local/b")
    assert changes(guard, ticket, tmp_path)[".local/b"] == "added"


def test_the_side_file_of_a_write_in_progress_is_no_entry(guard, handle, tmp_path, monkeypatch):
    ticket, seen = guard.check(Tree(tmp_path, exclude="notes.md")), []
    monkeypatch.setattr(
        os, "fsync", lambda _: seen.append((len(os.listdir(tmp_path)), changes(guard, ticket, tmp_path)))
    )
    handle.write_bytes(b"new")
    assert seen[0] == (2, {})


def test_a_walk_that_fails_leaves_no_folder_open(guard, tmp_path, monkeypatch):
    make(tmp_path, "a/b/c/.gitignore")
    monkeypatch.setattr(walk, "read_entry", lambda *_: os.listdir(tmp_path / "none"))
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(20):
        with pytest.raises(Unverifiable, match=r"a.b.c.\.gitignore"):
            guard.check(Tree(tmp_path, gitignore=True))
    assert len(os.listdir("/proc/self/fd")) < before + 10


@pytest.mark.parametrize("closed", ["sub", "sub/a"])
def test_an_unreadable_entry_is_named_and_can_be_excluded(closed):
    code = f"""
        os.mkdir("sub")
        open("sub/a", "w").close()
        os.chmod({closed!r}, 0)
        guard.check(Tree(".", exclude={closed!r}))
        try:
            guard.check(Tree("."))
        except Unverifiable as refusal:
            print(refusal)
    """
    with open_folder() as folder:
        assert unprivileged(folder, code) == f"cannot read {folder}/{closed}: Permission denied"


def test_large_files_are_hashed_side_by_side(guard, tmp_path, monkeypatch):
    make(tmp_path, "a", "b", text="x" * 300_000)
    both, real = threading.Barrier(2, timeout=60), scan.read_and_close
    monkeypatch.setattr(scan, "read_and_close", lambda *arguments: (both.wait(), real(*arguments))[1])
    ticket = guard.check(Tree(tmp_path))
    make(tmp_path, "b", text="x" * 299_999 + "y")
    assert changes(guard, ticket, tmp_path) == {"b": "changed"}


@pytest.fixture
def settled(tmp_path, monkeypatch):
    """Every file counts as old."""
    if not file_support(tmp_path)["stat shortcut"]:
        pytest.skip("the temporary folder is not on ext4")
    monkeypatch.setattr(scan, "SETTLE_SECONDS", -60)


def test_the_shortcut_reads_no_file_of_an_unchanged_folder(settled, guard, tmp_path, monkeypatch):
    make(tmp_path, "a", "one/b", "two/c", "three/d")
    ticket = Ticket.from_json(guard.check(Tree(tmp_path, trust_stat=True)).to_json())
    sizes, real = [], scan.read_and_close
    monkeypatch.setattr(
        scan, "read_and_close", lambda fd, status, keep: (sizes.append(status.st_size), real(fd, status, keep))[1]
    )
    guard.verify(ticket)
    assert sizes == []
    make(tmp_path, "one/b", text="changed")
    assert (changes(guard, ticket, tmp_path), sizes) == ({"one/b": "changed"}, [7])
    make(tmp_path, "one/b")
    shutil.rmtree(tmp_path / "three")
    assert changes(guard, ticket, tmp_path) == {"three": "removed", "three/d": "removed"}


def test_the_shortcut_lists_only_the_folders_whose_names_have_moved(settled, guard, tmp_path, monkeypatch):
    make(tmp_path, "a:b", "%41", "line\nfeed/é", os.fsdecode(b"\xff/x"), "sub/a")
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to("sub")
    ticket = Ticket.from_json(guard.check(Tree(tmp_path, trust_stat=True)).to_json())
    listed, real = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: (listed.append(folder), real(folder))[1])
    guard.verify(ticket)
    make(tmp_path, "a:b", text="changed")
    assert (changes(guard, ticket, tmp_path), listed) == ({"a:b": "changed"}, [])
    make(tmp_path, "a:b")
    before = (tmp_path / "sub").stat()
    while (tmp_path / "sub").stat().st_ctime_ns == before.st_ctime_ns:
        make(tmp_path, "sub/new")
        os.utime(tmp_path / "sub", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (changes(guard, ticket, tmp_path), len(listed)) == ({"sub/new": "added"}, 1)


def test_the_shortcut_sees_a_restored_mtime_and_new_ignore_rules(settled, guard, tmp_path):
    make(tmp_path, "sub/a", "sub/b.log")
    make(tmp_path, ".gitignore", text="*.log\n.gitignore")
    ticket, before = guard.check(Tree(tmp_path, gitignore=True, trust_stat=True)), (tmp_path / "sub/a").stat()
    make(tmp_path, ".gitignore", text=".gitignore")
    assert changes(guard, ticket, tmp_path) == {"sub/b.log": "added"}
    make(tmp_path, ".gitignore", text="*.log\n.gitignore")
    while (tmp_path / "sub/a").stat().st_ctime_ns == before.st_ctime_ns:
        make(tmp_path, "sub/a", text="TEXT\n")
        os.utime(tmp_path / "sub/a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changes(guard, ticket, tmp_path) == {"sub/a": "changed"}


def test_the_shortcut_misses_a_store_through_a_mapping_and_the_default_does_not(settled, guard, tmp_path):
    make(tmp_path, "a")
    with open(tmp_path / "a", "r+b") as stream, mmap.mmap(stream.fileno(), 0) as mapping:
        for letter in b"ABCDEFGHIJ":  # writeback could clean the page in between
            mapping[0] = letter
            quick, full = guard.check(Tree(tmp_path, trust_stat=True)), guard.check(Tree(tmp_path))
            mapping[1] = letter
            assert changes(guard, full, tmp_path) == {"a": "changed"}
            if not changes(guard, quick, tmp_path):
                return
    pytest.fail("the documented blind spot did not show")


def test_the_shortcut_is_not_taken_for_new_files_on_tmpfs_or_on_the_portable_path(tmp_path, monkeypatch):
    make(tmp_path, "a")
    monkeypatch.setattr(scan, "SETTLE_SECONDS", 600)
    assert Tree(tmp_path, trust_stat=True).snapshot().hints == {}
    monkeypatch.setattr(scan, "SETTLE_SECONDS", -60)
    if not os.path.isdir("/dev/shm"):
        unavailable("there is no tmpfs")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        make(Path(folder), "sub/a")
        assert Tree(folder, trust_stat=True).snapshot().hints == {}
    monkeypatch.setenv("STATEGUARD_PORTABLE", "1")
    assert Tree(tmp_path, trust_stat=True).snapshot().hints == {}


def test_the_handle_reads_writes_creates_and_moves_beneath_the_tree(platform, guard, tmp_path):
    make(tmp_path, "a", "sub/b")
    (tmp_path / "link").symlink_to("sub")
    tree = Tree(tmp_path)
    with guard.use(Ticket.from_json(guard.check(tree).to_json())) as held:
        folder = held[tree]
        assert "a" in folder and "none" not in folder
        folder["new/c"].write_bytes(folder["link/b"].read_bytes() + b"more")
        folder["a"].write_bytes(b"one")
        folder["a"].rename(folder["sub/b"])
    assert [(tmp_path / name).read_text() for name in ("new/c", "sub/b")] == ["text\nmore", "one"]
    with pytest.raises(Misuse, match="after its `with` block"):
        folder["other"]


def test_the_handle_refuses_what_changed_after_the_verify(platform, guard, tmp_path):
    make(tmp_path, "a", "one/b", "two/b")
    (tmp_path / "link").symlink_to("a")
    tree = Tree(tmp_path)
    with guard.use(guard.check(tree)) as held:
        make(tmp_path, "a", "new", text="theirs\n")
        shutil.rmtree(tmp_path / "one")
        (tmp_path / "one").symlink_to("two")
        (tmp_path / "link").unlink()
        make(tmp_path, "link")
        for name in ("a", "new", "one/b", "link"):
            with pytest.raises(StateChanged):
                held[tree][name].write_bytes(b"mine")
        with pytest.raises(StateChanged, match=r"-text\n\+theirs"):
            held[tree]["a"].read_bytes()
    assert (tmp_path / "two/b").read_text() == "text\n"


def test_the_handle_reaches_nothing_outside_or_left_out(platform, guard, tmp_path):
    make(tmp_path, "secret", "top/build/a", "top/sub/a.log")
    top = tmp_path / "top"
    make(top, "sub/.gitignore", text="*.log")
    (top / "out").symlink_to(tmp_path)
    (top / "alias").symlink_to("sub")
    tree = Tree(top, exclude=["build", "alias"], gitignore=True)
    with guard.use(guard.check(tree)) as held:
        with pytest.raises(Misuse, match="is a folder"):
            held[tree]["sub"]
        for name in ("../secret", "out/secret", tmp_path / "secret"):
            with pytest.raises(Unverifiable, match="outside the root"):
                held[tree][name]
        for name in ("build/a", "sub/a.log", "alias/.gitignore"):
            with pytest.raises(Misuse, match="left out"):
                held[tree][name]


@posix_only("a pseudo-terminal")
def test_long_work_shows_a_progress_bar_on_a_terminal_only(tmp_path):
    make(tmp_path, "a", "sub/b")
    code = """
        import os, pty, sys
        from stateguard_adapters.fs import Tree, progress_bar
        with progress_bar(delay=0):
            Tree(sys.argv[1]).snapshot()
        assert "rich" not in sys.modules or sys.stderr.isatty()
        os.environ["TERM"] = "xterm"
        screen, terminal = pty.openpty()
        sys.stderr = open(terminal, "w")
        with progress_bar(delay=0):
            Tree(sys.argv[1]).snapshot()
        print("END", file=sys.stderr, flush=True)
        shown = b""
        while b"END" not in shown:
            shown += os.read(screen, 65536)
        print(shown)
    """
    shown = output_of(code, tmp_path)
    assert "Hashing" in shown and "2 files" in shown
