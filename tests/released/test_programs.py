"""Programs written for a release keep working."""

import ast
import json
import sys
from pathlib import Path

import pytest

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def broken_calls(was, now):
    """How a call that fitted one list of parameters may not fit, or may mean something else with, another."""
    by_name = {parameter["name"]: parameter for parameter in now}
    for index, before in enumerate(was):
        name, kind = before["name"], before["kind"]
        if kind.startswith("VAR_"):
            if all(parameter["kind"] != kind for parameter in now):
                yield f"*{name} is gone"
            continue
        after = by_name.get(name) if kind != "POSITIONAL_ONLY" else next(iter(now[index:]), None)
        if after is None or after["kind"] not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is gone"
        elif kind in POSITIONAL and now.index(after) != index:
            yield f"{name} has moved"
        elif before["default"] not in ("required", after["default"]) and after["default"] != "not stated":
            yield f"{name} has another default"
    known = {parameter["name"] for parameter in was}
    for index, after in enumerate(now):
        is_new = after["name"] not in known and not (after["kind"] in POSITIONAL and index < len(was))
        if is_new and after["default"] == "required" and not after["kind"].startswith("VAR_"):
            yield f"{after['name']} is new and required"


def broken_names(was, now):
    for name, before in was.items():
        if name not in now:
            yield f"{name} is gone"
        elif before.get("signature") is not None and now[name]["signature"] is not None:
            yield from (f"{name}: {fault}" for fault in broken_calls(before["signature"], now[name]["signature"]))
        elif not set(now[name].get("abstract", ())) <= set(before.get("abstract", ())):
            yield f"{name} asks more of its subclasses"


def broken_flags(was, now):
    commands = {flag.split()[1] for flag in was}
    for flag, before in was.items():
        if not (after := now.get(flag)):
            yield f"{flag} is gone"
        elif after["choices"] and not set(before["choices"] or [None]) <= set(after["choices"]):
            yield f"{flag} takes fewer values"
        elif after["default"] != before["default"] or after["required"] > before["required"]:
            yield f"{flag} has another default"
        elif after["nargs"] != before["nargs"] and (before["nargs"], after["nargs"]) != (None, "?"):
            yield f"{flag} takes another number of values"
    yield from (f"{f} is required" for f in now.keys() - was.keys() if now[f]["required"] and f.split()[1] in commands)


def test_every_name_argument_and_flag_is_still_there(old, new, old_source):
    listing = ast.parse((old_source / "tests/test_public_names.py").read_text())
    public = next(ast.literal_eval(node.value) for node in listing.body if isinstance(node, ast.Assign))
    command = (sys.executable, Path(__file__).with_name("surface.py"), json.dumps(public))
    was, now = (json.loads(version.run(*command)) for version in (old, new))
    assert "stateguard.Guard.check" in was["names"] and "stateguard proxy --observe" in was["flags"]
    # A person who left this one out got an error, and an agent's call does not go through the parser.
    was["flags"]["stateguard hook argument 0"] |= {"required": True, "nargs": None}
    # Only a guard makes these, and no doc shows their constructors.
    for name in ("stateguard.Ticket", "stateguard.Watch", "stateguard.tools.Running"):
        was["names"][name]["signature"] = None
    # The changelog gives the upgrade steps for these defaults.
    for flag in was["flags"]:
        if flag.endswith((" --assume-reads", " --sealed")):
            was["flags"][flag]["default"] = now["flags"][flag]["default"]
    assert [*broken_names(was["names"], now["names"]), *broken_flags(was["flags"], now["flags"])] == []


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        ([("a", "required"), ("c", "1")], "b is gone"),
        ([("a", "required"), ("c", "1"), ("b", "1")], "b has moved"),
        ([("a", "required"), ("b", "2")], "b has another default"),
        ([("a", "required"), ("b", "1"), ("c", "required")], "c is new and required"),
        ([("a", "0"), ("b", "1"), ("c", "1")], None),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(changed, fault):
    was, now = (
        [{"name": name, "kind": "POSITIONAL_OR_KEYWORD", "default": default} for name, default in parameters]
        for parameters in ([("a", "required"), ("b", "1")], changed)
    )
    assert next(broken_calls(was, now), None) == fault
