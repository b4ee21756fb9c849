import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard import Guard, StateChanged
from stateguard.adapter import AuditLog, default_store_url
from stateguard.cli.timeline.entries import entries
from stateguard_adapters.fs import File
from tests.fuzz.fuzz_audit_log import one_input
from tests.support.browser import browser
from tests.support.programs import stateguard

FIXTURE = Path(__file__).parents[1] / "fixtures" / "formats" / "audit-v1.jsonl"
HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(2)<\x1b[2J\u202e[red]"


def refuse(path, before, after, **options):
    guard = Guard(default_store_url(), audit=AuditLog(), **options)
    path.write_text(before)
    ticket = guard.check(File(path))
    path.write_text(after)
    with pytest.raises(StateChanged):
        guard.verify(ticket)
    guard.close()


def kinds(*arguments):
    return [event["event"] for event in json.loads(stateguard("log", "--file", FIXTURE, "--json", *arguments).stdout)]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("chromium")) as page:
        yield page


def test_a_refusal_is_listed_after_its_check_and_content_appears_only_on_request(tmp_path):
    refuse(tmp_path / "my plan.md", "keep it\n", "drop it\n")
    checked, refused = stateguard("log").stdout.splitlines()
    assert "checked" in checked and "refused" in refused and f"{tmp_path}/my plan.md (changed)" in refused
    assert "drop it" not in stateguard("log", "--json").stdout
    assert "  -keep it\n  +drop it\n" in stateguard("log", "--diff").stdout
    [event] = json.loads(stateguard("log", "--json", "--diff", "--refused", "./my plan.md", cwd=tmp_path).stdout)
    assert event["changes"][0]["diff"].endswith("-keep it\n+drop it")


def test_a_proxys_events_are_found_by_its_state_folder_and_server_name(tmp_path):
    AuditLog(tmp_path / "audit.jsonl")({"version": 1, "event": "check", "scope": "mcp/files/1", "uris": ["file:///a"]})
    assert "checked" in stateguard("log", "--home", tmp_path, "--server", "files").stdout
    assert not stateguard("log", "--home", tmp_path, "--server", "file").stdout


def test_a_diff_that_was_not_kept_is_said_to_be_gone(tmp_path):
    refuse(tmp_path / "plan.md", "one\n", "two\n", keep_content=False)
    assert "the text was not kept" in stateguard("log", "--diff").stdout


def test_format_version_1_opens_and_reading_creates_nothing(state_home):
    lines = stateguard("log", "--file", FIXTURE, "--diff", env={**os.environ, "TZ": "UTC"}).stdout.splitlines()
    assert lines[0] == "2026-05-01 09:00:00  checked       read_text_file  /srv/plan.md  scope=chat-1"
    assert lines[-1] == '2026-05-02 09:00:00  from the future  count=3 nested={"a": [1]}'
    assert not os.listdir(state_home)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--refused"], ["refusal", "observed"]),
        (["plan.md"], ["check", "refusal"]),
        (["--event", "pass", "--event", "checked"], ["check", "pass"]),
        (["--scope", "chat-1", "--tool", "write_file"], ["refusal"]),
        (["--server", "crm"], ["pinned", "observed"]),
        (["--since", "2026-05-01T09:01Z", "--until", "2026-05-01T11:02+02:00"], ["refusal", "pass"]),
        (["--since", "1s", "--until", "2s"], []),
        (["-n", "1", "--refused"], ["observed"]),
    ],
)
def test_filters(arguments, expected):
    assert kinds(*arguments) == expected


def test_it_says_when_it_shows_only_part_or_nothing():
    assert "No events yet" in stateguard("log").stderr
    assert json.loads(stateguard("log", "--json").stdout) == []
    assert "latest 2 of 6" in stateguard("log", "--file", FIXTURE, "-n", 2).stderr
    assert "None of 6" in stateguard("log", "--file", FIXTURE, "nowhere").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--since soon", "not an age"),
        ("-n -1", "not a whole number"),
        ("--file missing", "no such file"),
        ("--file .", "Is a directory"),
        ("--file newer", "version 2 is newer"),
        ("--file other", "no stateguard events"),
        ("--diff --store sqlite:///missing.db", "no such file"),
        ("--html missing/page.html", "cannot write missing/page.html"),
        ("--html .", "not a regular file"),
        ("--file log --html log", "the audit log itself"),
    ],
)
def test_bad_input_is_named_and_nothing_is_touched(tmp_path, arguments, cause):
    files = {"newer": '{"version": 2}\n', "other": "hello\n", "log": FIXTURE.read_text()}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = stateguard("log", *arguments.split(), cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_the_page_is_private_even_over_a_public_file_or_a_link(tmp_path):
    public, link = tmp_path / "public.html", tmp_path / "link.html"
    public.write_text("old")
    public.chmod(0o644)
    link.symlink_to(public)
    stateguard("log", "--html", link)
    assert public.read_text() == "old"
    stateguard("log", "--html", public)
    assert [path.lstat().st_mode & 0o777 for path in (public, link)] == [0o600, 0o600]


def test_the_page_shows_check_change_and_refusal_and_filters_them(tmp_path, page):
    refuse(tmp_path / "plan.md", "deploy to staging\n", "deploy to live\n")
    refuse(tmp_path / "other.md", "a\n", "b\n")
    stateguard("log", "--html", tmp_path / "log.html")
    page.open(tmp_path / "log.html")
    assert page.texts(".head strong") == ["checked", "refused"] * 2
    assert [step.split()[0] for step in page.texts("#event-2 .steps span")] == ["Checked", "Changed", "Refused"]
    assert page.texts("#event-2 mark") == ["staging", "live"]
    assert page.evaluate("getComputedStyle(document.querySelector('.event')).display") == "grid"

    page.evaluate("document.getElementById('problems').click(); document.getElementById('search').focus()")
    page.command("Input.insertText", text="PLAN.md")
    assert page.texts(".head strong") == ["refused"]
    page.evaluate("document.querySelector('#event-2 .steps a').click()")
    assert page.texts(":target .name") == [str(tmp_path / "plan.md")]

    stateguard("log", "--html", tmp_path / "bare.html", "--no-diff")
    assert "staging" not in (tmp_path / "bare.html").read_text()


def test_hostile_text_stays_text_in_the_terminal_and_the_page(tmp_path, page):
    refuse(tmp_path / f"{HOSTILE}\n\udcff", "safe\n", f"</pre></script>{HOSTILE}\n{'x' * 5000}\n", scope=HOSTILE)
    change = {"uri": HOSTILE, "kind": HOSTILE, "facets": {HOSTILE: [HOSTILE, None]}}
    AuditLog()(
        {"version": 1, "time": HOSTILE, "event": HOSTILE, "tool": HOSTILE, HOSTILE: "\ud800", "changes": [change]}
    )
    printed = stateguard("log", "--diff").stdout
    assert "\\x1b[2J\\u202e[red]" in printed and not {"\x1b", "\u202e"} & set(printed)

    stateguard("log", "--html", tmp_path / "log.html")
    page.open(tmp_path / "log.html")
    assert page.texts("#event-2 .new")[0].startswith("+</pre></script>\"'><img src=x onerror=alert(1)>")
    assert "\u202e" not in page.texts("main")[0]
    assert page.evaluate("[document.images.length, document.scripts.length]") == [0, 1]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert len(page.seen("Network.requestWillBeSent")) == 1
    assert page.seen("Log.entryAdded") == page.seen("Runtime.exceptionThrown") == []


FIELDS = st.sampled_from(["time", "event", "scope", "ticket", "tool", "uris", "changes", "uri", "kind", "facets"])
LEAVES = st.none() | st.floats() | st.integers() | st.text() | st.sampled_from([HOSTILE, "check", "refusal", 1.8e9])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner), max_leaves=6)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(st.dictionaries(FIELDS, VALUES, max_size=5), max_size=3))
def test_fields_of_any_shape_are_shown_as_text(events):
    one_input("\n".join(map(json.dumps, events)).encode())


def test_a_refusal_over_one_item_is_tied_to_the_read_that_showed_it():
    check = {"event": "check", "time": 1.8e9, "uris": ["mcp://crm/list/1"]}
    refusal = {"event": "refusal", "changes": [{"uri": "mcp://crm/list/1#2"}]}
    found = entries([check, refusal, {**refusal, "scope": "another"}])
    assert [entry.checked for entry in found] == [None, (1, 1.8e9), None]
