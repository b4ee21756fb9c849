"""What the agent saw, what it wrote itself, and what someone else did."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stateguard import Refusal
from stateguard.tools import Call, Depends, Edit, Shows
from stateguard_adapters.fs import File
from tests.support.file_agent import TOOLS, Agent
from tests.support.repositories import repository


def change(path, old, new):
    return lambda: path.write_text(path.read_text().replace(old, new))


def test_a_stale_write_is_refused_until_the_file_is_read_again(a, store_url):
    agent = Agent(store=store_url)
    agent("read")
    stale = a.read_text() + "six\n"
    change(a, "two", "THEIRS")()
    assert agent("write", text=stale) == "changed"
    assert "THEIRS" in a.read_text()
    assert "-two\n+THEIRS" in str(agent.refusal) and f"Read all of {a}" in str(agent.refusal)
    assert agent("write", text=stale) == "changed"
    TOOLS["write"](a, stale)  # the same write without the guard
    assert "THEIRS" not in a.read_text()
    a.write_text("THEIRS\n")
    assert [agent("read"), agent("write", text="merged\n")] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("write", {"text": ""}),
        ("edit", {"old": "two", "new": "2"}),
        ("edit", {"old": "one\ntwo\n", "new": ""}),
        ("append", {"text": "x"}),
        ("delete", {}),
        ("move", {"to": "b"}),
        ("run", {}),
    ],
)
def test_every_route_verifies_before_it_acts(agent, a, tool, arguments):
    change(a, "two", "two and a half")()
    assert agent(tool, **arguments) == "changed"
    assert "two and a half" in a.read_text()


def test_own_writes_and_a_save_of_the_same_bytes_raise_no_alarm(agent, a):
    Path("saved").write_text(a.read_text())
    os.replace("saved", a)
    steps = [agent("edit", old="one", new="1"), agent("write", text="x\n"), agent("append", text="y\n")]
    steps += [agent("write", text="z\n"), agent("delete"), agent("write", text="again\n"), agent("run")]
    assert steps == ["ok"] * 7
    a.write_text("theirs")
    assert agent("write", text="mine") == "changed"


def test_an_edit_elsewhere_passes_and_marks_nothing_as_seen(agent, a):
    change(a, "five", "THEIRS")()
    assert [agent("edit", old="one", new="1"), agent("edit", old="1\ntwo", new="12")] == ["ok", "ok"]
    assert agent("write", text="mine") == "changed"
    assert [line for line in agent.refusal.changes[0].diff.split("\n") if line[0] in "+-"] == ["-five", "+THEIRS"]


def test_an_edit_whose_anchor_has_gained_a_twin_is_refused(agent, a):
    a.write_text("three\n" + a.read_text())
    assert agent("edit", old="three", new="3") == "changed"


@pytest.mark.parametrize(
    ("tool", "arguments"), [("write", {"text": "mine\nfive\n"}), ("edit", {"old": "one", "new": "1"}), ("delete", {})]
)
def test_a_change_that_lands_right_after_an_own_write_is_not_taken_as_seen(agent, a, tool, arguments):
    assert agent(tool, then=lambda: a.write_text("THEIRS\n"), **arguments) == "ok"
    assert agent("write", text="mine") == "changed"


def test_a_tool_that_saves_other_line_endings_raises_no_alarm(agent, a):
    assert agent("write", text="x\ny", then=lambda: a.write_bytes(b"x\r\ny\r\n")) == "ok"
    assert agent("write", text="z") == "ok"


@pytest.mark.parametrize("old", ["  two", "\n"], ids=["missing", "blank"])
def test_an_edit_whose_anchor_differs_only_in_spacing_raises_no_alarm(agent, old):
    assert [agent("edit", old=old, new="2"), agent("write", text="x")] == ["ok", "ok"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_change_during_a_read_counts_only_if_the_reply_shows_it(agent, a, newline):
    agent("read", then=change(a, "one", "unseen"))
    assert agent("write", text="mine") == "changed"
    agent("read", first=lambda: a.write_text("seen\n", newline=newline))
    assert agent("write", text="mine") == "ok"


def test_a_read_of_a_passing_state_does_not_vouch_for_the_lasting_one(agent, a):
    agent("read", first=change(a, "one", "bait"), then=change(a, "bait", "one"))
    assert agent("run") == "changed"


def test_not_found_shows_absence(agent):
    assert [agent("read", "new"), agent("read", "other")] == ["failed", "failed"]
    Path("new").write_text("theirs")
    assert [agent("write", "new", text="mine"), agent("write", "other", text="mine")] == ["changed", "ok"]


def test_a_failed_read_of_a_file_that_exists_shows_nothing(agent, a):
    a.write_text("theirs")
    assert agent("read", first=lambda: os.stat("missing")) == "failed"
    assert agent("write", text="mine") == "changed"


def test_a_partial_read_clears_only_what_it_showed(agent, a):
    a.write_text("ONE\ntwo\nthree\nfour\nFIVE\n")
    agent("read", limit=2)
    assert agent("write", text="mine") == "changed"
    assert "ONE" not in agent.refusal.changes[0].diff
    agent("read", offset=5)
    assert agent("write", text="mine") == "ok"


def test_removed_lines_are_seen_only_with_both_neighbours(agent, a):
    change(a, "three\n", "")()
    agent("read", limit=2)
    assert agent("write", text="mine") == "changed"
    agent("read", offset=2, limit=2)
    assert agent("write", text="mine") == "ok"


def test_without_kept_content_pages_add_up_and_own_edits_still_pass(a, state_home):
    agent = Agent("keep_content = false\n")
    agent("read")
    change(a, "five", "FIVE")()
    assert [agent("edit", old="wo", new="x"), agent("edit", old="two\n", new="2\n")] == ["changed", "ok"]
    agent("read", limit=3)
    assert agent("write", text="mine") == "changed"
    agent("read", offset=4)
    assert [agent("edit", old="one", new="1"), agent("write", text="mine")] == ["ok", "ok"]
    assert not any(b"three" in path.read_bytes() for path in state_home.glob("state.db*") if path.is_file())


def test_aliases_of_a_file_share_what_is_known(agent, a):
    os.symlink("a", "link")
    assert [agent("write", "link", text="1"), agent("write", "./a", text="2")] == ["ok", "ok"]
    a.write_text("theirs")
    assert agent("write", "link", text="3") == "changed"


@pytest.mark.parametrize("through", ["a", "link"])
def test_a_name_that_now_leads_elsewhere_is_refused_even_with_equal_bytes(agent, a, through):
    os.symlink("a", "link")
    agent("read", through)
    Path("other").write_text(a.read_text())
    os.unlink(through)
    os.symlink("other", through)
    assert agent("edit", through, old="one", new="1") == "changed"
    assert agent.refusal.changes[0].kind == "retargeted"
    assert [agent("read", through), agent("write", through, text="x")] == ["ok", "ok"]


def test_what_is_known_follows_a_move(agent):
    agent("read", "b")
    assert [agent("move", to="b"), agent("write", "a", text="new"), agent("run", "b")] == ["ok"] * 3
    Path("b").write_text("theirs")
    assert [agent("write", "b", text="mine"), agent("move", to="b")] == ["changed", "changed"]


def test_what_is_known_follows_a_move_of_the_folder(agent):
    os.mkdir("d")
    agent("write", "d/x", text="1")
    agent("write", "d/y", text="1")
    Path("d/x").write_text("theirs")
    assert agent("move", "d", to="e") == "ok"
    os.mkdir("d")
    assert [agent("write", path, text="2") for path in ("e/x", "e/y", "d/x")] == ["changed", "ok", "ok"]


def test_a_blind_write_is_logged_or_refused(a):
    logging, refusing = Agent('blind_writes = "log"\n', scope="1"), Agent('blind_writes = "refuse"\n', scope="2")
    assert [refusing("edit", old="one", new="1"), refusing("write", text="x")] == ["ok", "unread"]
    assert refusing("write", "new", text="x") == "ok"
    assert logging("write", text="x") == "ok"
    assert [event["event"] for event in logging.events] == ["blind_write"]
    assert [refusing("read"), refusing("write", text="y")] == ["ok", "ok"]


def test_by_default_only_a_whole_write_over_content_that_was_never_read_is_refused(a):
    agent = Agent()
    Path("empty").touch()
    Path("same").write_text("x")
    Path("other").write_text("x")
    assert [agent("write", "empty", text="x"), agent("write", "same", text="x")] == ["ok", "ok"]
    assert [agent("append", "other", text="y"), agent("write", "other", text="z")] == ["ok", "unread"]
    assert [agent("move", "same", to="a"), agent("write", text="x")] == ["unread", "unread"]
    assert [agent("read"), agent("write", text="x"), agent("delete", "other")] == ["ok", "ok", "ok"]


def test_a_refusal_has_no_diff_of_a_file_that_the_agent_only_wrote(agent):
    agent("write", "notes", text="KEY=\n")
    Path("notes").write_text("KEY=hunter2\n")
    assert agent("write", "notes", text="x") == "changed" and "hunter2" not in repr(agent.refusal.changes)
    assert "hunter2" not in str(agent.refusal) and "Read all of" in str(agent.refusal)


@pytest.mark.parametrize("name", [".env", ".env.local", "prod.env", "id_rsa", "api_token.json", "local.cfg", "link"])
def test_a_refusal_has_no_diff_of_a_secret_like_or_ignored_file_and_names_no_read(agent, name):
    repository(Path.cwd(), {".gitignore": "*.cfg\n"})
    Path("link").symlink_to(".npmrc")
    Path(name).write_text("KEY=\n")
    agent("read", name)
    Path(name).write_text("KEY=hunter2\n")
    assert agent("write", name, text="x") == "changed"
    assert (
        "hunter2" not in str(agent.refusal)
        and "Read " not in str(agent.refusal)
        and "Ask the user" in str(agent.refusal)
    )


@pytest.mark.parametrize("name", [".env.example", "tokenizer.json", "token.py", "keys.md"])
def test_a_file_that_only_resembles_one_for_secrets_has_its_diff(agent, name):
    Path(name).write_text("one\n")
    agent("read", name)
    Path(name).write_text("two\n")
    assert agent("write", name, text="x") == "changed" and "+two" in str(agent.refusal)


def test_an_incidental_change_stops_only_a_whole_file_write(agent, a):
    formatter = Call("shell", depends=[Depends(File(a), "incidental")])
    with agent.guard.run(formatter):
        a.chmod(0o755)
    assert agent("write", text="one\ntwo\n") == "ok"
    with agent.guard.run(formatter):
        a.write_text("One\ntwo\n")
    assert [agent("run"), agent("edit", old="One", new="1"), agent("run")] == ["ok"] * 3
    assert agent("write", text="x") == "changed"
    a.write_text("theirs")
    with agent.guard.run(formatter):
        a.write_text("Theirs")
    assert agent("run") == "changed"


@pytest.mark.parametrize("keep", ["true", "false"])
@pytest.mark.parametrize(("result", "verdict"), [("1\ntwo\n", "ok"), ("1\nTHEIRS\n", "changed")])
def test_a_suspended_call_is_finished_by_another_guard(a, keep, result, verdict):
    a.write_text("one\ntwo\n")
    agent = Agent(f"keep_content = {keep}\n")
    agent("read")
    call = Call("patch", id="7", depends=[Depends(File(a), "edit", edits=[Edit("one", "1")])])
    agent.guard.begin(call).suspend()
    a.write_text(result)
    later = Agent(f"keep_content = {keep}\nlock_timeout = 0\n")
    later.guard.resume(call).finish()
    assert later.guard.resume(call) is None
    assert later("write", text="x") == verdict


def test_the_lines_that_a_refusal_names_clear_it_also_through_suspended_reads(a):
    agent, asked = Agent("keep_content = true\n"), []

    def read(lines):
        call = Call("cat", shows=[Shows(File(a), lines=lines)])
        agent.guard.begin(call).suspend()
        agent.guard.resume(call).finish()

    read(None)
    a.write_text("ONE\ntwo\nthree\nfive\n")
    with pytest.raises(Refusal, match="Read those"):
        advice = lambda spans: asked.extend(spans) or "Read those"  # noqa: E731
        agent.guard.begin(Call("save", depends=[Depends(File(a), "replace", advice=advice)]))
    assert asked == [(0, 1), (2, 4)]
    for span in asked:
        read(slice(*span))
    assert agent("write", text="x") == "ok"


def test_a_tilde_is_the_home_folder(agent, a, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(a.parent))
    a.write_text("theirs")
    assert agent("write", "~/a", text="mine") == "changed"


def test_a_missing_path_argument_is_refused_and_observe_mode_refuses_nothing(agent, a):
    assert agent("write", None, text="x") == "bad_arguments"
    a.write_text("theirs")
    observer = Agent('mode = "observe"\n')
    assert [observer("write", text="1"), observer("write", text="2")] == ["ok", "ok"]
    assert [event["event"] for event in observer.events] == ["observed", "pass"]


@pytest.mark.parametrize("content", [b"one\r\ntwo\r\n", b"10%\r20%\n", b"\xef\xbb\xbfone\n"])
@pytest.mark.parametrize("reply", ["equals", "contains"])
def test_a_read_in_text_mode_counts_whatever_the_line_endings(a, content, reply):
    agent = Agent()

    def read():
        a.write_bytes(content)
        with agent.guard.run(Call("cat", shows=[Shows(File(a), reply=reply)])) as running:
            running.text = a.read_text("utf-8-sig")

    read()
    a.write_text("theirs")
    assert agent("write", text="mine") == "changed"
    read()
    assert agent("write", text="mine") == "ok"


def test_what_is_known_follows_a_move_into_a_folder(agent, monkeypatch):
    monkeypatch.setitem(TOOLS, "move", lambda path, to: shutil.move(path, to))
    os.mkdir("d")
    agent("write", "b", text="1")
    assert [agent("move", path, to="d", turn="2") for path in "ab"] == ["ok", "ok"]
    Path("d/a").write_text("theirs")
    assert [agent("write", path, text="2") for path in ("d/a", "d/b")] == ["changed", "ok"]


def test_deleting_a_folder_verifies_the_known_files_in_it_and_raises_no_later_alarm(agent, monkeypatch):
    monkeypatch.setitem(TOOLS, "delete", shutil.rmtree)
    os.makedirs("d/sub")
    for path in ("d/sub/x", "d/y", "d/z"):
        agent("write", path, text="mine")
    Path("d/sub/x").write_text("theirs")
    os.unlink("d/z")
    assert agent("delete", "d") == "changed"
    assert len(agent.refusal.changes) == 1 and f"Read all of sub{os.sep}x in the folder" in str(agent.refusal)
    assert [agent("read", "d/sub/x"), agent("delete", "d")] == ["ok", "ok"]
    os.mkdir("d")
    assert [agent("write", path, text="again") for path in ("d/y", "d/z")] == ["ok", "ok"]


def test_each_item_of_a_list_of_edits_goes_with_its_own_file(a):
    rule = '{ file = "all[].path", effect = "edit", old = "all[].old", new = "all[].new" }'
    agent = Agent(f'[[rule]]\ntool = "edits"\ndepends = [{rule}]\n')
    shutil.copy(a, "b")
    assert [agent("read"), agent("read", "b")] == ["ok", "ok"]
    items = [{"path": path, "old": old, "new": "x"} for path, old in [("a", "one"), ("b", "two"), ("a", "five")]]
    with agent.guard.run(Call("edits", {"all": items})):
        for item in items:
            TOOLS["edit"](**item)
    assert [agent("write", path, text="mine") for path in "ab"] == ["ok", "ok"]


STEPS = st.tuples(st.sampled_from(["read", "page", "write", "edit", "outside"]), st.integers(0, 5))


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, max_size=14))
def test_a_whole_file_write_is_refused_exactly_when_a_line_is_unseen(a, steps):
    agent, lines = Agent(store="memory:"), [f"<line {n}>\n" for n in range(6)]
    a.write_text("".join(lines))
    agent("read")
    believed = list(lines)
    for count, (step, n) in enumerate([*steps, ("write", 0)]):
        new = f"<{step} {count}>\n"
        if step == "outside":
            lines[n - n % 2] = new  # never two neighbours: a run of changed lines is revealed only whole
            a.write_text("".join(lines))
        elif step in ("read", "page"):
            shown = slice(0, 6) if step == "read" else slice(n, n + 2)
            agent("read", **({"offset": n + 1, "limit": 2} if step == "page" else {}))
            believed[shown] = lines[shown]
        elif step == "edit":
            assert agent("edit", old=believed[n], new=new) == ("ok" if believed[n] == lines[n] else "changed")
            if believed[n] == lines[n]:
                believed[n] = lines[n] = new
        else:
            text = "".join([*believed[:n], new, *believed[n + 1 :]])
            assert agent("write", text=text) == ("ok" if believed == lines else "changed")
            if believed == lines:
                believed[n] = lines[n] = new
        assert a.read_text() == "".join(lines)
