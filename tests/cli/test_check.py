"""`stateguard check` and `stateguard verify`."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from stateguard.adapter import AuditLog
from tests.support.programs import STATEGUARD, stateguard


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    Path("src/a.py").write_text("one\n")
    Path("plan.md").write_text("size: small\n")


def test_a_ticket_holds_until_a_change_which_is_shown_with_its_diff_and_logged():
    assert stateguard("check", "plan.md", "src", "-o", "t.json").returncode == 0
    assert "small" not in Path("t.json").read_text()
    done = stateguard("verify", "t.json")
    assert (done.returncode, done.stdout) == (0, "The ticket holds.\n")
    Path("plan.md").write_text("size: \x1b[2Jlarge\n")
    Path("src/a.py").write_text("two\n")
    done = stateguard("verify", "../t.json", cwd="src")
    assert done.returncode == 1
    assert "  -size: small\n  +size: \\x1b[2Jlarge\n" in done.stdout and "  -one\n  +two\n" in done.stdout
    assert [event["event"] for event in AuditLog().events()] == ["check", "pass", "refusal"]


def test_a_ticket_can_be_piped_and_the_verdict_read_as_json():
    checked = stateguard("check", "new.json")
    assert "does not exist" in checked.stderr
    assert json.loads(stateguard("verify", "--json", "-", input=checked.stdout).stdout)["holds"]
    Path("new.json").write_text("{}\n")
    done = stateguard("verify", "--json", "/dev/stdin", input=checked.stdout)
    verdict = json.loads(done.stdout)
    assert (done.returncode, verdict["holds"], verdict["changes"][0]["kind"]) == (1, False, "added")


def test_a_ticket_inside_the_checked_folder_does_not_make_itself_stale():
    for _ in range(2):
        assert stateguard("check", ".", "-o", "src/t [1].json").returncode == 0
        assert stateguard("verify", "src/t [1].json").returncode == 0
    with open("t.json", "w") as redirected:
        subprocess.run([STATEGUARD, "check", "."], stdout=redirected, check=True)
    assert stateguard("verify", "t.json").returncode == 0


def test_folder_options_travel_in_the_ticket():
    Path("src/.gitignore").write_text("gen.py\n")
    options = ["--include", "*.py", "--exclude", "old/", "--gitignore", "--trust-stat"]
    ticket = stateguard("check", "src", *options).stdout
    Path("src/old").mkdir()
    for name in ("gen.py", "old/b.py", "notes.txt"):
        Path("src", name).touch()
    assert stateguard("verify", "-", input=ticket).returncode == 0
    Path("src/b.py").touch()
    assert stateguard("verify", "-", input=ticket).returncode == 1


def test_what_cannot_be_verified_is_status_3():
    expired = stateguard("check", "plan.md", "--ttl", "0.001").stdout
    done = stateguard("verify", "-", "--json", input=expired)
    assert (done.returncode, json.loads(done.stdout)["code"]) == (3, "expired")
    rooted = stateguard("check", "src/a.py", "--root", "src").stdout
    os.remove("src/a.py")
    os.symlink("../plan.md", "src/a.py")
    done = stateguard("verify", "-", input=rooted)
    assert done.returncode == 3 and "outside the root" in done.stderr


def test_no_content_keeps_no_text(state_home):
    ticket = stateguard("check", "plan.md", "--no-content").stdout
    Path("plan.md").write_text("size: large\n")
    assert "was not kept" in stateguard("verify", "-", "--no-content", input=ticket).stdout
    assert not any(b"size:" in path.read_bytes() for path in state_home.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"version": 1, "id', "not valid JSON"), ('{"version": 99}', "newer"), ("<<<<<<< ours\n", "merge conflict")],
)
def test_a_bad_ticket_is_status_2_and_is_never_overwritten(text, cause):
    Path("t.json").write_text(text)
    for command in (["verify", "t.json"], ["check", "plan.md", "-o", "t.json"], ["run", "t.json", "--", "true"]):
        done = stateguard(*command)
        assert done.returncode == 2 and "t.json" in done.stderr and cause in done.stderr
    assert Path("t.json").read_text() == text


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["verify", "none.json"], "No such file"),
        (["verify", "src"], "ticket src"),
        (["verify", "fifo"], "empty"),
        (["verify", "/dev/zero"], "not a regular file"),
        (["check", "plan.md", "-o", "plan.md"], "would overwrite"),
        (["check", "plan.md", "-o", "none/t.json"], "folder does not exist"),
        (["check", "plan.md", "--ttl", "-1"], "positive"),
        (["check", "plan.md", "--gitignore"], "for folders"),
        (["check", ""], "empty"),
    ],
)
def test_bad_usage_is_status_2_with_its_cause(command, cause):
    os.mkfifo("fifo")
    done = stateguard(*command)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_a_closed_stream_does_not_change_the_verdict(closing):
    stateguard("check", "plan.md", "-o", "t.json")
    command = ["sh", "-c", f'"$0" verify t.json {closing}', STATEGUARD]
    assert subprocess.run(command).returncode == 0
    Path("plan.md").write_text("size: large\n")
    assert subprocess.run(command).returncode == 1
