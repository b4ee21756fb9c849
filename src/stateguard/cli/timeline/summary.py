"""What `log --summary` says: the verdicts by tool and cause, and the setting that would quiet each refusal."""

from __future__ import annotations

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from stateguard.cli.output import print_table
from stateguard.cli.timeline.entries import REFUSALS, LogEntry, local
from stateguard.core.system.audit import VERDICTS
from stateguard.core.text import label, visible

_APPROVE = "review it with `stateguard diff`, then run `stateguard approve {server}`"
_UNDONE = "no setting: the call would have undone a change that the agent had not seen"
_REMEDIES = {
    "changed": "no setting, unless a field of a server's record moves by itself: then `ignore` it in the rules",
    "changed_since_approval": "no setting: the state changed while a person was deciding",
    "concurrent_write": _UNDONE,
    "unread": 'set `blind_writes = "log"`, or take `required` out of the tool\'s rule',
    "forgotten": "raise `ledger_size`, if the agent reads very many things",
    "busy": "raise `lock_timeout`",
    "timeout": "raise the proxy's `--timeout`",
    "bad_arguments": "correct the tool's rule (see `stateguard lint`), or give its dependency `optional = true`",
    "manifest_changed": _APPROVE,
    "launch_changed": _APPROVE + "; `--unpinned-arg` lets an argument vary",
    "withheld": _APPROVE,
    "unpinned": "run `stateguard pin`, or drop `--frozen`",
    "unlisted": "no setting: the server does not list this tool",
    "expired": "give the ticket a longer `ttl`",
    "protected": "no setting: an agent may not change or approve for the guard",
    "store_unavailable": "no setting: repair the store",
    "server_error": "no setting: the server failed when the guard asked it",
}
_SPARED = {"compare=fields": 'give the proxy `--compare fields`, or set `compare = "fields"` for the server'}
_SERVER = re.compile(r"mcp(?:/|://)([^/;]+)[/;]")


def summarise(entries: Iterable[LogEntry]) -> dict[str, Any]:
    """The counts, as `--json` gives them."""
    verdicts = dict.fromkeys(VERDICTS, 0)
    causes: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    resources: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    times: list[float] = []
    replays, added, timed = 0.0, 0.0, 0
    for entry in entries:
        if entry.time is not None:
            times = [min([entry.time, *times]), max([entry.time, *times])]
        if entry.name not in verdicts:
            continue
        verdicts[entry.name] += 1
        replays += _number(entry, "replays") or 0
        if (milliseconds := _number(entry, "added_ms")) is not None:
            added, timed = added + milliseconds, timed + 1
        if entry.name in REFUSALS:
            key = (_server(entry), entry.text("tool"), entry.text("code"), entry.text("spared_by"))
            causes[key][entry.name] += 1
            resources[key].update(entry.resources[:1])
    ranked = sorted(causes, key=lambda key: (-causes[key].total(), key))
    return {
        "first": times[0] if times else None,
        "last": times[1] if times else None,
        "verdicts": verdicts,
        "replays": int(replays),
        "mean_added_ms": round(added / timed, 2) if timed else None,
        "causes": [_cause(key, causes[key], resources[key]) for key in ranked],
    }


def _cause(key: tuple[str, ...], counts: Counter[str], resources: Counter[str]) -> dict[str, Any]:
    server, tool, code, spared_by = key
    remedy = _REMEDIES.get(code, "no setting is known; see `stateguard log --refused`")
    if code == "changed" and not server:
        remedy = _UNDONE
    remedy = remedy.format(server=shlex.quote(server or "NAME"))
    return {
        "server": server or None,
        "tool": tool or None,
        "code": code or None,
        "refusal": counts["refusal"],
        "observed": counts["observed"],
        "most_often": next((uri for uri, _ in resources.most_common(1)), None),
        "spared_by": spared_by or None,
        "remedy": _SPARED.get(spared_by, f"set {spared_by}") if spared_by else remedy,
    }


def _server(entry: LogEntry) -> str:
    names = (found[1] for text in (entry.text("scope"), *entry.resources[:1]) if (found := _SERVER.match(text)))
    return entry.text("server") or next(names, "")


def _number(entry: LogEntry, name: str) -> float | None:
    value = entry.event.get(name)
    return value if isinstance(value, int | float) and 0 <= value < 1e12 else None


def print_summary(summary: dict[str, Any]) -> None:
    """Print the totals, a table of causes, and a numbered remedy for each."""
    counts, causes = summary["verdicts"], summary["causes"]
    first, last = (local(summary[end], "%Y-%m-%d %H:%M") for end in ("first", "last"))
    print(f"From {first} to {last}")
    print(
        f"Passed: {counts['pass']}. Passed unread: {counts['blind_write']}. Refused: {counts['refusal']}. "
        f"Would have been refused: {counts['observed']}."
    )
    if summary["mean_added_ms"] is not None:
        print(f"Verifying took {summary['mean_added_ms']:g} ms on average. Reads repeated: {summary['replays']}.")
    if not causes:
        return
    numbers = {remedy: n for n, remedy in enumerate(dict.fromkeys(cause["remedy"] for cause in causes), 1)}
    print()
    print_table(
        ("Refused", "Would refuse", "Server", "Tool", "Cause", "To quiet it", "Most often"),
        (
            (
                *(str(cause[name]) for name in REFUSALS),
                *(cause[name] or "-" for name in ("server", "tool", "code")),
                f"[{numbers[cause['remedy']]}]",
                label(cause["most_often"] or "-"),
            )
            for cause in causes
        ),
    )
    print()
    for remedy, number in numbers.items():
        print(visible(f"[{number}] {remedy[0].upper()}{remedy[1:]}."))
