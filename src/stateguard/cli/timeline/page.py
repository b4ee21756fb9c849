"""The audit log as one self-contained HTML page. `page.html` is its template."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, Template
from markupsafe import Markup

from stateguard.cli.output import split_at_differences
from stateguard.cli.timeline.entries import LogEntry, local
from stateguard.core.text import label, quoted, visible

_KINDS = ("html", "css", "js")
_MOST_LISTED = 20


def page(entries: Sequence[LogEntry], matched: int) -> str:
    """`entries` are the latest of the `matched` events."""
    tones = Counter(entry.tone for entry in entries)
    return _template().render(
        period=_period(entries, matched),
        totals=[
            ("note", "checked", sum(entry.name == "check" for entry in entries)),
            ("pass", "passed", tones["pass"]),
            ("warning", "warnings", tones["warning"]),
            ("refusal", "refused", tones["refusal"]),
        ],
        days=[(day, list(group)) for day, group in groupby(entries, lambda entry: local(entry.time, "%A, %d %B %Y"))],
        numbers={entry.number for entry in entries},
    )


@cache
def _template() -> Template:
    html, style, script = (files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in _KINDS)
    environment = Environment(autoescape=True, finalize=_spelled_out, trim_blocks=True)
    environment.globals.update(style=style, script=script, most_listed=_MOST_LISTED, hash=_hash, link=_link)
    environment.globals.update(duration=_duration, label=label, local=local, split_at_differences=split_at_differences)
    return environment.from_string(html)


def _spelled_out(value: object) -> object:
    return value if isinstance(value, Markup) else visible(str(value))


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _link(path: str) -> str:
    return "file:///" + quoted(path.replace("\\", "/").lstrip("/")).replace("%3A", ":")


def _period(entries: Sequence[LogEntry], matched: int) -> str:
    count = f"{matched:,} event{'' if matched == 1 else 's'}"
    if len(entries) < matched:
        count = f"The latest {len(entries):,} of {count}"
    if not (times := [entry.time for entry in entries if entry.time]):
        return count
    return f"{count}, {local(min(times), '%Y-%m-%d %H:%M')} to {local(max(times), '%Y-%m-%d %H:%M %Z')}"


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds * 1000, 1):.0f} ms"
