"""Whether Codex runs a hook. It skips one, in silence, unless its config holds the hash that the person trusted."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from stateguard import Misuse
from stateguard.adapter import parse_toml, read_text
from stateguard_adapters.clients.editing.document import KeyPath
from stateguard_adapters.clients.editing.json_document import JsonDocument
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.agents.last_run import last_run
from stateguard_adapters.hooks.installing import activity

OLDEST = (0, 166)
REQUIREMENTS = "/etc/codex/requirements.toml"
_WAY = "start Codex, run /hooks and"
_DEFAULTS = {"timeout": 600, "async": False}
_INSTALL_SECONDS = 10


def problem(kind: type[Event], path: str, document: JsonDocument, entries: Sequence[KeyPath]) -> str | None:
    """Why Codex skips the hook, if it does. `entries` are its places in the settings at `path`."""
    file = kind.place("~/.codex/config.toml")
    try:
        config = parse_toml(read_text(file, "Codex's config"), file) if os.path.exists(file) else {}
    except Misuse as error:
        return f"whether Codex trusts it cannot be told: {error}"
    if any(_table(config, "features").get(name) is False for name in ("hooks", "codex_hooks")):
        return f"{file} turns hooks off under [features]"
    if _allows_only_managed_hooks():
        return f"{REQUIREMENTS} sets allow_managed_hooks_only, so it does not run; ask whoever manages that file"
    states = _table(_table(config, "hooks"), "state")
    # A run since the file last changed is better evidence than a hash that a later Codex may compute otherwise.
    has_run = (last_run(kind.agent) or 0) > os.stat(path).st_mtime + _INSTALL_SECONDS
    for place in entries:
        event = re.sub("(?<=.)(?=[A-Z])", "_", str(place[1])).lower()
        keys = [f"{name}:{event}:{place[2]}:{place[-1]}" for name in (path, os.path.realpath(path))]
        state = _table(states, keys[0]) or _table(states, keys[1])
        if state.get("enabled") is False:
            return f"it is switched off in Codex, so it does not run; {_WAY} switch it on"
        if "trusted_hash" not in state:
            return f"Codex does not trust it yet, so it does not run; {_WAY} trust both entries"
        if state["trusted_hash"] != _hash(event, document, place) and not has_run:
            return f"it has changed since Codex trusted it, so it does not run; {_WAY} trust both entries again"
    return _too_old(kind)


def _allows_only_managed_hooks() -> bool:
    with contextlib.suppress(Misuse):
        return parse_toml(read_text(REQUIREMENTS, "Codex's"), REQUIREMENTS).get("allow_managed_hooks_only") is True
    return False


def _too_old(kind: type[Event]) -> str | None:
    """Say so if Codex is too old, going by the version with which its latest transcript begins."""
    for file in activity.transcripts(kind)[:1]:
        with contextlib.suppress(OSError), open(file, "rb") as stream:
            found = re.search(rb'"cli_version":"(\d+)\.(\d+)', stream.read(1 << 16))
            if found and (0, 0) < (version := (int(found[1]), int(found[2]))) < OLDEST:  # 0.0 is a build from source
                old, wanted = ("{}.{}".format(*each) for each in (version, OLDEST))
                return f"Codex {old} may not tell hooks the folder that a command runs in; upgrade to {wanted} or later"
    return None


def _table(parent: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return table if isinstance(table := parent.get(name), dict) else {}


def _hash(event: str, document: JsonDocument, place: KeyPath) -> str:
    """The hash that Codex records when the person trusts an entry."""
    identity = {"event_name": event, "hooks": [{**_DEFAULTS, **document.get(place)}]}
    if (matcher := document.get((*place[:3], "matcher"))) is not None:
        identity["matcher"] = matcher
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()
