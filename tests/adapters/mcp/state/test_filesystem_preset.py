"""The reference filesystem server, through the proxy, with no configuration."""

import contextlib
import os
import random
import subprocess
import unicodedata

import pytest

from stateguard.adapter import AuditLog
from tests.support.mcp_wire import connected, proxied
from tests.support.programs import program, reference_server, unavailable

TEN_LINES = "".join(f"line {number}\n" for number in range(1, 11))


def text(result):
    return result["content"][0]["text"]


class Place:
    """`served` is the folder as the server names it, and `real` as the test reaches it."""

    def __init__(self, served, real, command):
        self.served, self.real, self.command = served, real, command

    def __truediv__(self, name):
        return self.real / name

    def path(self, name):
        return str(self.served / name)


def local(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return Place(folder, folder, [*reference_server("filesystem"), folder])


def contained(tmp_path, *, twin):
    """A server in a mount namespace. Out here its folder's name is that of another folder."""
    served, real = tmp_path / "work", tmp_path / "inside"
    served.mkdir(), real.mkdir()
    sandbox = [program("bwrap"), "--dev-bind", "/", "/", "--bind", real, served]
    if subprocess.run([*sandbox, "true"], capture_output=True).returncode:
        unavailable("bubblewrap cannot make a mount namespace here")
    if not twin:
        served.chmod(0o711)
    return Place(served, real, [*sandbox, *reference_server("filesystem"), served])


@pytest.fixture
def here(tmp_path):
    return local(tmp_path)


@pytest.fixture(params=["in sight", "out of sight"])
def place(request, tmp_path):
    return local(tmp_path) if request.param == "in sight" else contained(tmp_path, twin=False)


def test_without_the_guard_a_stale_write_loses_the_edit(here):
    (here / "a.txt").write_text("size: small\n")
    with connected(here.command) as agent:
        seen = text(agent.call("read_text_file", path="a.txt"))
        (here / "a.txt").write_text("size: large\n")
        agent.call("write_file", path="a.txt", content=seen + "more\n")
    assert (here / "a.txt").read_text() == "size: small\nmore\n"


@pytest.mark.parametrize("restart", [False, True])
def test_a_stale_write_is_refused_with_a_diff_until_the_file_is_read_again(place, restart):
    (place / "a.txt").write_text("size: small\n")
    with contextlib.ExitStack() as stack:
        agent = stack.enter_context(proxied(place.command))
        agent.call("read_text_file", path=place.path("a.txt"))
        if restart:
            stack.close()
            agent = stack.enter_context(proxied(place.command))
        (place / "a.txt").write_text("size: large\n")
        refusal = agent.refusal("write_file", path="a.txt", content="size: small\nmore\n")
        # A new process may be another window's, so it is not shown what the old one read.
        assert ("-size: small\n+size: large" in refusal) != restart and "Read all of a.txt" in refusal
        assert (place / "a.txt").read_text() == "size: large\n"
        agent.call("read_text_file", path="a.txt")
        assert not agent.refusal("write_file", path="a.txt", content="size: large\nmore\n")
    assert (place / "a.txt").read_text() == "size: large\nmore\n"
    [event] = [event for event in AuditLog().events() if event["event"] == "refusal"]
    assert event["changes"][0]["uri"].startswith("file://" if place.real == place.served else "mcp://demo/")


def test_own_writes_pass_and_a_hand_edit_after_them_is_kept(place):
    with proxied(place.command) as agent:
        assert not agent.refusal("write_file", path="notes.md", content="one\n")
        assert not agent.refusal("write_file", path="notes.md", content="two\n")
        (place / "notes.md").write_text("by hand\n")
        assert "notes.md" in agent.refusal("write_file", path="notes.md", content="three\n")
        assert (place / "notes.md").read_text() == "by hand\n"


def test_every_way_of_writing_verifies_first(place):
    (place / "app.py").write_text("x = 1\n")
    with proxied(place.command) as agent:
        agent.call("read_text_file", path="app.py")
        (place / "app.py").write_text("x = 1  # checked\n")
        edits = [{"oldText": "x = 1", "newText": "x = 2"}]
        assert agent.refusal("write_file", path="app.py", content="x = 2\n")
        assert agent.refusal("edit_file", path="app.py", edits=edits)
        assert agent.refusal("move_file", source="app.py", destination="old.py")
        assert not agent.refusal("edit_file", path="app.py", edits=edits, dryRun=True)
    assert [(path.name, path.read_text()) for path in place.real.iterdir()] == [("app.py", "x = 1  # checked\n")]


def test_an_edit_passes_beside_a_change_that_a_whole_write_still_may_not_lose(place):
    (place / "a.txt").write_text(TEN_LINES)
    with proxied(place.command) as agent:
        agent.call("read_multiple_files", paths=["a.txt", "missing.txt"])
        (place / "a.txt").write_text(TEN_LINES.replace("line 9", "nine"))
        assert not agent.refusal("edit_file", path="a.txt", edits=[{"oldText": "line 2", "newText": "two"}])
        assert "+nine" in agent.refusal("write_file", path="a.txt", content="")
        agent.call("read_text_file", path="a.txt", head=3)
        assert agent.refusal("write_file", path="a.txt", content="")
        agent.call("read_text_file", path="a.txt", tail=4)
        assert not agent.refusal("write_file", path="a.txt", content="")
        (place / "missing.txt").write_text("theirs")
        refusal = agent.refusal("write_file", path="missing.txt", content="mine")
        assert "missing.txt: added" in refusal and "theirs" not in refusal


def test_a_file_that_appeared_after_a_listing_is_not_overwritten_until_it_is_read(place):
    with proxied(place.command) as agent:
        assert "handover.md" not in text(agent.call("list_directory", path=str(place.served)))
        (place / "handover.md").write_text("by a person\n")
        assert "you have not read" in agent.refusal("write_file", path="handover.md", content="mine")
        assert (place / "handover.md").read_text() == "by a person\n"
        agent.call("read_text_file", path="handover.md")
        assert not agent.refusal("write_file", path="handover.md", content="mine")


def test_a_file_that_was_missing_or_is_gone_counts_as_seen(place):
    with proxied(place.command) as agent:
        assert agent.call("read_text_file", path="new.md")["isError"]
        (place / "new.md").write_text("theirs")
        assert "added" in agent.refusal("write_file", path="new.md", content="mine")
        agent.call("read_text_file", path="new.md")
        (place / "new.md").unlink()
        assert "removed" in agent.refusal("write_file", path="new.md", content="mine")
        agent.call("read_text_file", path="new.md")
        assert not agent.refusal("write_file", path="new.md", content="mine")


def test_what_was_seen_of_a_file_moves_with_it(place):
    (place / "a.txt").write_text("one\n")
    with proxied(place.command) as agent:
        agent.call("read_text_file", path="a.txt")
        assert not agent.refusal("move_file", source="a.txt", destination="b.txt")
        (place / "b.txt").write_text("two\n")
        assert "-one\n+two" in agent.refusal("write_file", path="b.txt", content="three\n")


def test_of_two_agents_the_second_is_refused_and_may_still_create_a_file(here):
    (here / "plan.md").write_text("plan\n")
    with proxied(here.command) as first, proxied(here.command) as second:
        first.call("read_text_file", path="plan.md")
        second.call("read_text_file", path="plan.md")
        assert not first.refusal("write_file", path="plan.md", content="first\n")
        assert second.refusal("write_file", path="plan.md", content="second\n")
        assert not second.refusal("write_file", path="new.md", content="second\n")
    assert (here / "plan.md").read_text() == "first\n"


def edits_lost(agent, file, rounds):
    lost = 0
    for _ in range(rounds):
        file.write_text(TEN_LINES)
        agent.call("read_text_file", path=file.name)
        arguments = [{"path": file.name, "edits": [{"oldText": f"line {n}", "newText": f"new {n}"}]} for n in (2, 9)]
        sent = {agent.request("tools/call", name="edit_file", arguments=one): one for one in arguments}
        done = [reply["id"] for reply in (agent.receive(), agent.receive()) if not reply["result"].get("isError")]
        assert done
        lost += sum(sent[one]["edits"][0]["newText"] not in file.read_text() for one in done)
    return lost


def test_parallel_edits_that_report_success_are_never_lost(here):
    with connected(here.command) as agent:
        assert edits_lost(agent, here / "a.txt", 40) > 0
    with proxied(here.command) as agent:
        assert edits_lost(agent, here / "a.txt", 40) == 0


def test_saving_the_same_bytes_again_is_no_change(place):
    (place / "a.txt").write_text("same\n")
    with proxied(place.command) as agent:
        agent.call("read_text_file", path="a.txt")
        (place / "saved").write_text("same\n")
        os.utime(place / "saved", (1, 1))
        (place / "saved").replace(place / "a.txt")
        assert not agent.refusal("write_file", path="a.txt", content="new\n")
    assert [event for event in AuditLog().events() if event["level"] != "info" or "blind" in event["event"]] == []


def test_two_hundred_reads_and_writes_of_its_own_raise_no_alarm(place):
    choose, files = random.Random(4), ["a.txt", "b.txt", "ü.txt"]
    with proxied(place.command) as agent:
        for name in files:
            agent.call("write_file", path=name, content="top\r\nend")
        for step in range(200):
            name = choose.choice(files)
            path = choose.choice([name, "./" + name, place.path(name)])
            tool, arguments = choose.choice(
                [
                    ("read_text_file", {"path": path}),
                    ("read_text_file", {"path": path, choose.choice(["head", "tail"]): 1}),
                    ("read_media_file", {"path": path}),
                    ("read_multiple_files", {"paths": files}),
                    ("list_directory", {"path": "."}),
                    ("create_directory", {"path": f"folder{step}"}),
                    ("write_file", {"path": path, "content": f"top\r\n  é {step}\r\nend"}),
                    ("write_file", {"path": path, "content": f"top\n{step}\nend\n"}),
                    ("edit_file", {"path": path, "edits": [{"oldText": "top", "newText": f"top\n{step}"}]}),
                    ("move_file", {"source": path, "destination": f"moved{step}.txt"}),
                ]
            )
            result = agent.call(tool, **arguments)
            assert not result.get("isError"), (step, tool, text(result))
            if tool == "move_file":
                files[files.index(name)] = arguments["destination"]


def test_bytes_that_the_server_shows_alike_are_told_apart(here):
    (here / "a.bin").write_bytes(b"\xff one")
    with proxied(here.command) as agent:
        agent.call("read_text_file", path="a.bin")
        (here / "a.bin").write_bytes(b"\xfe one")
        assert agent.refusal("write_file", path="a.bin", content="")
        agent.call("read_text_file", path="a.bin")
        assert not agent.refusal("write_file", path="a.bin", content="")


def test_a_large_file_is_guarded_without_being_fetched(place):
    (place / "big.txt").write_text("0123456789\n" * 500_000)
    with proxied(place.command) as agent:
        agent.call("read_text_file", path="big.txt", head=1)
        with open(place / "big.txt", "a") as file:
            file.write("more\n")
        assert agent.refusal("write_file", path="big.txt", content="")
        agent.call("read_text_file", path="big.txt")
        assert not agent.refusal("write_file", path="big.txt", content="")


def test_a_file_is_one_thing_under_all_its_names(here):
    name = unicodedata.normalize("NFD", "é.txt")
    (here / name).write_text("one\n")
    (here / "link").symlink_to(name)
    with proxied(here.command) as agent:
        agent.call("read_text_file", path="link")
        (here / name).write_text("two\n")
        for alias in (name, unicodedata.normalize("NFC", name), f"nowhere/../{name}"):
            assert "+two" in agent.refusal("write_file", path=alias, content="")


def test_a_refusal_shows_nothing_from_outside_the_servers_folders(here, tmp_path):
    (tmp_path / "private").write_text("a private text\n")
    (here / "a.txt").write_text("one\n")
    with proxied(here.command) as agent:
        agent.call("read_text_file", path="a.txt")
        agent.call("read_text_file", path=str(tmp_path / "private"), head=1)
        (here / "a.txt").unlink()
        (here / "a.txt").symlink_to(tmp_path / "private")
        for path in ("a.txt", "../private"):
            assert "Access denied" in text(agent.call("write_file", path=path, content=""))
        assert not agent.saw("private text")


def test_a_folder_here_with_the_same_name_and_time_misleads_nobody(tmp_path):
    place = contained(tmp_path, twin=True)
    (place.served / "a.txt").write_text("a private text\n")
    for name in ("a.txt", "b.txt"):
        (place / name).write_text("one\n")
    for folder in (place.served, place.real):
        os.utime(folder, (1e9, 1e9))
    with proxied(place.command) as agent:
        agent.call("read_text_file", path="a.txt", head=1)
        agent.call("read_text_file", path="b.txt")
        assert not agent.refusal("write_file", path="b.txt", content="mine\n")
        assert not agent.refusal("write_file", path="b.txt", content="mine again\n")
        (place / "a.txt").write_text("two\n")
        assert "-one\n+two" in agent.refusal("write_file", path="a.txt", content="")
        agent.call("read_text_file", path="a.txt")
        assert not agent.refusal("write_file", path="a.txt", content="")
        assert not agent.saw("private text")


def test_relative_paths_follow_the_clients_roots(here, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "a.txt").write_text("in the root\n")
    (here / "a.txt").write_text("a private text\n")
    with proxied(here.command, capabilities={"roots": {}}) as agent:
        asked = agent.receive()
        agent.send(id=asked["id"], result={"roots": [{"uri": root.as_uri()}]})
        assert any(str(root) in text(agent.call("list_allowed_directories")) for _ in range(500))
        assert text(agent.call("read_text_file", path="a.txt")) == "in the root\n"
        (here / "a.txt").write_text("another private text\n")
        assert not agent.refusal("write_file", path="a.txt", content="mine\n")
        (root / "a.txt").write_text("theirs\n")
        assert "+theirs" in agent.refusal("write_file", path="a.txt", content="mine again\n")
        assert not agent.saw("private text")


def test_a_servers_faulty_path_rule_is_not_a_change(scripted_server):
    """Nothing moves between check and use when a server serves what it should not, so nothing is refused."""
    scripted_server.set_record("../data2/secret", "served by mistake")
    with proxied(scripted_server.command) as agent:
        assert "served by mistake" in text(agent.call("read_record", id="../data2/secret"))
        assert not agent.refusal("write_record", id="../data2/secret", value="overwritten")


def test_the_users_rule_comes_before_the_presets(here, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        '[[rule]]\ntool = "write_file"\ndepends = [{ file = "path", effect = "replace", required = true }]'
    )
    (here / "a.txt").write_text("one\n")
    with proxied(here.command, "--rules", rules) as agent:
        assert "you have not read" in agent.refusal("write_file", path="a.txt", content="")
        agent.call("read_text_file", path="a.txt")
        assert not agent.refusal("write_file", path="a.txt", content="")
