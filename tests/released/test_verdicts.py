"""A stale write that a release refused on its defaults is still refused, unless the changelog says otherwise.

Each test runs the same flows through a release and through the present code. No verdict is written down here.
"""

import copy
import itertools
import json
from pathlib import Path

from tests.support.http_proxy import MODERN, Client, listening, refused
from tests.support.http_server import HttpServer, tool
from tests.support.programs import ROOT

ORDER = {
    "title": "Blue chair",
    "status": {"order": "open", "payment": "authorised"},
    "total": 120,
    "refunded_cents": 0,
    "restart_limit": 3,
    "download_quota": 10,
    "event": {"start": "2031-05-01T09:00:00Z"},
    "user": {"id": "u-55102", "address": "1 Mill Lane"},
    "labels": ["home"],
    "updated_at": "2020-01-01T10:00:00Z",
}
#: What someone else does to the order. None removes it.
CHANGES = {
    "title": {"title": "Red chair"},
    "payment": {"status": {"order": "open", "payment": "voided"}},
    "total": {"total": 90},
    "refund": {"refunded_cents": 500},
    "limit": {"restart_limit": 0},
    "quota": {"download_quota": 2},
    "start": {"event": {"start": "2031-06-02T14:00:00Z"}},
    "address": {"user": {"id": "u-55102", "address": "9 Quay Street"}},
    "label": {"labels": ["home", "fragile"]},
    "new field": {"hold": "fraud review"},
    "removal": None,
}
WRITES = {
    "update_order": {"title": "Green chair"},
    "replace_order": {"order": {"title": "Green chair"}},
    "delete_order": {},
    "refund_order": {"amount": 120},
    "ship_order": {},
    "frobnicate": {},
}
READS = {
    "get_order": lambda order, _: json.dumps(order),
    "list_orders": lambda order, other: json.dumps({"orders": [other, *filter(None, [order])]}),
    "show_order": lambda order, _: "\n".join(f"{name}: {json.dumps(value)}" for name, value in order.items()),
}
#: The flows that pass on purpose now, by the words with which the changelog says so.
ANNOUNCED = {
    "only in an embedded thing with an id of its own": lambda _, *flow: flow == ("address", "update_order"),
}


def lost_refusals(was, now):
    changelog = " ".join((ROOT / "CHANGELOG.md").read_text().split())
    announced = [covers for words, covers in ANNOUNCED.items() if words in changelog]
    return sorted(flow for flow in was - now if not any(covers(*flow) for covers in announced))


def refused_record_flows(version, folder):
    """Each flow has a scope to itself. In those with the change `nothing`, the write is not stale."""
    found, shop = set(), {}

    def answer(request):
        read = READS.get(name := request.params["name"])
        is_missing = shop["order"] is None and name != "list_orders"
        text = "Not found" if is_missing else read(shop["order"], {"id": "ord-20417", **ORDER}) if read else "Done."
        request.answer({"content": [{"type": "text", "text": text}], "isError": is_missing, "resultType": "complete"})

    with HttpServer() as server:
        server.tools = [tool(name, *["id"] * (name != "list_orders"), read_only=True) for name in READS]
        server.tools += [tool(name, "id", *arguments) for name, arguments in WRITES.items()]
        server.on["tools/call"] = answer
        with listening("--url", server.url, "--home", Path(folder).absolute(), env=version.env) as proxy:
            for number, flow in enumerate(itertools.product(READS, [*CHANGES, "nothing"], WRITES)):
                (read, change, write), key = flow, f"ord-{71000 + number}"
                shop["order"] = {"id": key, **copy.deepcopy(ORDER)}
                client = Client(proxy.url, MODERN, {"Stateguard-Scope": key})
                client.call(read, **({} if read == "list_orders" else {"id": key}))
                shop["order"] = None if (edit := CHANGES.get(change, {})) is None else shop["order"] | edit
                if refused(client.call(write, id=key, **WRITES[write])):
                    found.add(flow)
    return found


def test_writes_to_records(old, new):
    was, now = refused_record_flows(old, "old"), refused_record_flows(new, "new")
    assert len(was) > 100 and not [flow for flow in now if "nothing" in flow]
    assert lost_refusals(was, now) == []


FILE_FLOWS = """
    import json, os, sys, tempfile
    from pathlib import Path
    from stateguard import Refusal
    from stateguard.tools import Call, Depends, Edit, Shows, ToolGuard
    from stateguard_adapters.fs import File

    TEXT = "".join(f"line {number}\\n" for number in range(40))
    def link_elsewhere(path):
        path.rename(path.with_name("other"))
        path.symlink_to("other")
        path.write_text("theirs")
    def keep_the_time(path):
        times = path.stat()
        path.write_text(TEXT.replace("line 5\\n", "LINE 5\\n"))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    CHANGES = {
        "nothing": lambda path: None,
        "same line": lambda path: path.write_text(TEXT.replace("line 5\\n", "line 5 theirs\\n")),
        "far line": lambda path: path.write_text(TEXT + "theirs\\n"),
        "same size and time": keep_the_time,
        "emptied": lambda path: path.write_text(""),
        "removed": Path.unlink,
        "linked elsewhere": link_elsewhere,
    }
    found = []
    for change, make in CHANGES.items():
        for effect in ("use", "edit", "update", "replace", "delete"):
            (path := Path(tempfile.mkdtemp(dir="."), "notes.txt")).write_text(TEXT)
            tools = ToolGuard(scope=str(path))
            tools.begin(Call("read", shows=[Shows(File(path))])).finish()
            make(path)
            edits = [Edit("line 5", "mine")] * (effect == "edit")
            try:
                tools.begin(Call("write", depends=[Depends(File(path), effect, edits=edits)])).finish()
            except Refusal:
                found.append(["read", change, effect])
    print(json.dumps(found))"""


def test_writes_to_files(old, new):
    was, now = (set(map(tuple, json.loads(version.python(FILE_FLOWS)))) for version in (old, new))
    assert len(was) > 20 and not [flow for flow in now if "nothing" in flow]
    assert lost_refusals(was, now) == []


HOOKED_WRITES = {
    "Write": {"content": "mine\n"},
    "Edit": {"old_string": "one", "new_string": "mine"},
    **{command: {"command": command} for command in ("echo mine > a.sh", "rm a.sh", "mv b a.sh", "sh a.sh")},
}


def refused_hook_flows(version, folder):
    def hook(phase, name, arguments):
        call = {"tool_name": name, "tool_input": arguments, "tool_use_id": json.dumps(arguments)}
        event = {"hook_event_name": f"{phase}ToolUse", "session_id": folder.name, "cwd": str(folder), **call}
        return version.command("hook", "claude-code", input=json.dumps(event))

    folder.mkdir()
    (folder / "b").touch()
    (script := folder / "a.sh").write_text("echo one\n")
    for phase in ("Pre", "Post"):
        hook(phase, "Read", {"file_path": str(script)})
    script.write_text("echo one, theirs\n")
    answers = {
        name: hook("Pre", "Bash", arguments)
        if "command" in arguments
        else hook("Pre", name, {"file_path": str(script), **arguments})
        for name, arguments in HOOKED_WRITES.items()
    }
    return {("Read", "same line", name) for name, answer in answers.items() if '"deny"' in answer}


def test_writes_of_a_coding_agent(old, new, tmp_path):
    was, now = refused_hook_flows(old, tmp_path / "old"), refused_hook_flows(new, tmp_path / "new")
    assert len(was) >= 5
    assert lost_refusals(was, now) == []
