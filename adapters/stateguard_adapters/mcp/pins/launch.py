"""How a server is started, in the form that is pinned."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from stateguard import Misuse, Snapshot
from stateguard.adapter import home, visible
from stateguard_adapters.masking import MASK, masked
from stateguard_adapters.mcp.pins.entries import LAUNCH
from stateguard_adapters.mcp.pins.pinned import Pins
from stateguard_adapters.mcp.pins.program import Program, find_program
from stateguard_adapters.mcp.wire.messages import Json

_UNPINNED = "${unpinned:"


class Launch(NamedTuple):
    """The pin, and the script's text for later diffs."""

    definition: Json
    script: Snapshot | None = None


def observe_launch(lock_path: str, command: Sequence[str], url: str | None, unpinned: Sequence[str] = ()) -> Launch:
    """The launch as it is now. `unpinned` holds `INDEX` or `INDEX=PATTERN` for each argument that may vary."""
    places = _places(lock_path)
    given = [url] if url else list(command)
    words = [_portable(word, places) for word in masked(given)]
    for exemption in unpinned:
        index, pattern = _parse_exemption(exemption)
        if index < len(given) and fits(given[index], pattern):
            words[index] = _UNPINNED + _portable(masked([pattern])[0], places) + "}"
    if url:
        return Launch({"url": words[0]})
    if not command:
        return Launch({})
    pin = {"command": words, "folder": _portable(os.getcwd(), places)}
    if (path := find_program(command).script) is None:
        return Launch(pin)
    script = _script(path)
    return Launch({**pin, "script": script.facets["content"]}, script)


def _parse_exemption(text: str) -> tuple[int, str]:
    index, equals, pattern = text.partition("=")
    if not re.fullmatch(r"[0-9]{1,6}", index):
        raise Misuse(f"an unpinned argument is INDEX or INDEX=PATTERN, such as 2=--root=*, not '{visible(text)}'")
    return int(index), pattern if equals else "*"


def fits(text: str, pattern: str) -> bool:
    """Whether a text matches a pattern in which `*` stands for anything, and nothing else is special."""
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))


def _script(path: str) -> Snapshot:
    """The script's content alone: where it lies, and its mode, differ from checkout to checkout."""
    from stateguard_adapters.fs import File

    snapshot = File(path).snapshot()
    if (text := snapshot.texts.get("content")) is None:
        return Snapshot(snapshot.uri, {"content": snapshot.facets.get("content", "absent")})
    # An installer writes the path of the environment's own interpreter into each script beside it.
    beside = b"#!" + os.fsencode(os.path.dirname(os.path.realpath(path))) + b"/"
    if text.startswith(beside):
        text = b"#!${beside}/" + text.removeprefix(beside)
    return Snapshot.of(snapshot.uri, {"content": text})


def _places(lock_path: str) -> dict[str, str]:
    """The folders that differ between checkouts, each with the name that the lockfile has for it."""
    places = {"${lock}": os.path.dirname(lock_path), "${home}": os.path.expanduser("~")}
    if places["${lock}"] == home():
        del places["${lock}"]
    return {name: path for name, path in places.items() if os.path.dirname(path) != path}


def _portable(word: str, places: Mapping[str, str]) -> str:
    word = word.replace("${", "$${")  # or an argument could pose as one of our own names
    for name, path in places.items():
        if path in word:
            word = re.sub(rf"(?:^|(?<=[=: ])){re.escape(path)}(?=$|[/\\])", name, word)
    return word


def _local(word: str, places: Mapping[str, str]) -> str:
    return re.sub(r"\$\$\{|\$\{\w+\}", lambda name: "${" if name[0] == "$${" else places.get(name[0], name[0]), word)


def pinned_launch(lock_path: str, pins: Pins) -> tuple[list[str], str | None] | None:
    """The command and URL that the pins describe. None if a value was kept out of them."""
    places, pin = _places(lock_path), pins.forms(LAUNCH)[0]
    words = [pin["url"]] if "url" in pin else pin.get("command", [])
    if not words or any(MASK in word or word.startswith(_UNPINNED) for word in words):
        return None
    if "url" in pin:
        return [], _local(pin["url"], places)
    return [_local(word, places) for word in words], None


def pinned_folder(lock_path: str, pins: Pins) -> str:
    """The working folder in which the server was pinned, or nothing."""
    return _local(pins.forms(LAUNCH)[0].get("folder", ""), _places(lock_path))


def default_name(command: Sequence[str], url: str | None, pinned: Mapping[str, Pins]) -> str:
    """The name of the script, package or host, so that an edited command still meets its old pins."""
    if url:
        from urllib.parse import urlsplit

        return re.sub(r"[^\w.-]+", "-", urlsplit(url).netloc.rpartition("@")[2]).strip(".-")[:100] or "server"
    program = find_program(command)
    name = program.name if program.script else find_program(masked(command)).name
    if name in pinned:
        return name
    # Something put in front of a pinned server, or after it in a shell line, is a change of it and not a new one.
    for word in filter(None, [*command, *re.split(r"[\s;&|'\"()]+", " ".join(command))]):
        inner = Program(word, word if os.path.isfile(word) else None)
        if inner.name in pinned and _starts(pinned[inner.name], inner):
            return inner.name
    return name


def _starts(pins: Pins, program: Program) -> bool:
    """Whether a pinned launch is of this very script or package, and not just of the same name."""
    pin = pins.forms(LAUNCH)[0]
    if program.script:
        return bool(pin.get("script") == _script(program.script).facets["content"])
    return "script" not in pin and program.word in pin.get("command", ()) and not os.path.isdir(program.word)
