"""Say what is pinned, what waits for approval, which clients and agents are guarded, and what this machine can
guarantee for files. No server is started."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any

from stateguard.cli.dispatch import HOLDS
from stateguard.cli.output import console, print_json, print_table
from stateguard.cli.servers.review import counts, recorded
from stateguard.cli.servers.target import add_places, places
from stateguard.cli.servers.write_cover import History
from stateguard.core.system.home import home
from stateguard.core.text import visible
from stateguard.rules import Rules
from stateguard.stores.content import bytes_on_disk
from stateguard_adapters.mcp.pins.entries import KINDS
from stateguard_adapters.mcp.pins.lockfile import FILE_NAME, Lockfile

JSON_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_places(parser)


def run(args: argparse.Namespace) -> int:
    from stateguard_adapters.clients.listing import list_servers
    from stateguard_adapters.fs import displaced_versions, file_support
    from stateguard_adapters.hooks.installing.settings import installed

    lockfile, rules = places(args)
    clients = list_servers()
    others = [] if args.lock else [home(FILE_NAME), *(row.lock for row in clients if row.lock)]
    paths = dict.fromkeys([lockfile.path, *others])
    history = History()
    status = {
        "version": JSON_VERSION,
        "home": home(),
        "rules": rules.path,
        "mode": rules.data.get("mode", "enforce"),
        "servers": [server for path in paths for server in _servers(Lockfile(path), rules, args, history)],
        "clients": [dataclasses.asdict(row) for row in clients],
        "hooks": [row._asdict() for row in installed()],
        "kept_bytes": bytes_on_disk(),
        "watcher": _watcher(),
        "files": file_support(),
        "displaced": [{"path": path, "kept": kept, "time": time} for path, kept, time in displaced_versions()],
    }
    (print_json if args.json else _print)(status)
    return HOLDS


def _watcher() -> dict[str, Any]:
    from stateguard_adapters.hooks import client

    if answer := client.ask("status"):
        return {"state": "running", **json.loads(answer[1])}
    failed = "it failed to start" if os.path.exists(home("watcher", "failed")) else None
    if why := client.why_off() or failed:
        return {"state": f"off, as {why}; what is saved during a prompt or a command is not kept"}
    return {"state": "not running; the next hook starts it"}


def _servers(lockfile: Lockfile, rules: Rules, args: argparse.Namespace, history: History) -> list[dict[str, Any]]:
    found = []
    for name, pins in lockfile.servers().items():
        review = recorded(name, lockfile, rules, args)
        found.append(
            {
                "name": name,
                "lock": lockfile.path,
                **{kind.name: len(pins.main(kind.name)) for kind in KINDS},
                "summary": counts(pins),
                "waiting": list(dict.fromkeys(str(drift.entry) for drift in review.drifts)),
                "review": review.server.command_line("diff", anywhere=False),
                **history.of(name, pins, rules),
            }
        )
        review.server.close()
    return found


def _print(status: dict[str, Any]) -> None:
    out = console()
    out.print(visible(f"State folder: {status['home']}"))
    out.print(visible(f"Rules: {status['rules'] or 'none, so presets and inference apply'} (mode: {status['mode']})"))
    _section(
        "Pinned servers",
        ["server", "pinned", "waits for approval", "lockfile"],
        [[row["name"], row["summary"], _some(row["waiting"]), _short(row["lock"])] for row in status["servers"]],
        "None. `stateguard pin` or `stateguard proxy` pins one.",
    )
    for server in status["servers"]:
        if server["waiting"]:
            out.print(visible(f"To review: {server['review']}"), style="yellow")
    for server in status["servers"]:
        if server["operations"] or server["warning"]:
            _writes(server)
    _section(
        "Servers of MCP clients",
        ["client", "server", "wrapped", "config", "note"],
        [
            [row["client"], row["server"], "yes" if row["guarded"] else "no", _short(str(row["config"])), row["note"]]
            for row in status["clients"]
        ],
        "None found.",
    )
    _section(
        "Hooks",
        ["agent", "settings", "state"],
        [[row["agent"], _short(row["settings"]), row["problem"] or "installed"] for row in status["hooks"]],
        "None. `stateguard hook install AGENT` adds them.",
    )
    out.print(f"The history and its copies take {status['kept_bytes'] / 1e6:.1f} MB.")
    out.print(visible(f"Watcher: {status['watcher']['state']}."))
    for top, trouble in status["watcher"].get("troubles", {}).items():
        out.print(visible(f"In {_short(top)}, {trouble}."), style="yellow")
    answers = {True: "yes", False: "no", None: "unknown"}
    _section(
        "Files in this folder",
        ["feature", "supported"],
        [[name, answers[works]] for name, works in status["files"].items()],
        "",
    )
    if status["displaced"]:
        rows = [[_short(each["path"]), _short(each["kept"])] for each in status["displaced"]]
        _section("Other programs' writes that were displaced", ["file", "that version is kept at"], rows, "")


def _writes(server: dict[str, Any]) -> None:
    groups: dict[tuple[str, str], list[str]] = {}
    for write in server["operations"]:
        name = f"{write['tool']}({write['operation']})" if write["operation"] else write["tool"]
        groups.setdefault((write["cover"], write["why"]), []).append(name)
    rows = [[cover, why, ", ".join(names)] for (cover, why), names in sorted(groups.items())]
    _section(visible(f"Writes of {server['name']}"), ["cover", "why", "operations"], rows, "")
    counts = (f"{count} {outcome}" for outcome, count in server["writes"].items() if count or outcome != "observed")
    console().print(f"In the audit log: {', '.join(counts)}.")
    if server["warning"]:
        console().print(visible(f"Warning: {server['warning']}"), style="yellow")


def _section(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]], if_empty: str) -> None:
    console().print(f"\n{title}", style="bold cyan")
    if rows:
        print_table(headings, rows)
    else:
        console().print(if_empty)


def _some(names: Sequence[str]) -> str:
    return ", ".join([*names[:3], *([f"and {len(names) - 3} more"] if len(names) > 3 else [])]) or "nothing"


def _short(path: str) -> str:
    user = os.path.join(os.path.expanduser("~"), "")
    return os.path.join("~", path.removeprefix(user)) if path.startswith(user) else path
