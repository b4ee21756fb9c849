"""Draft rules for a server from its manifest."""

from __future__ import annotations

import json
import re
from typing import Any

from stateguard.adapter import visible
from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.calls.schemas import SINGLE_VALUE, Schema
from stateguard_adapters.records.names import kinds_of, names_a_key
from stateguard_adapters.records.reports.coverage import Reads, reads_for, writes
from stateguard_adapters.records.values import Json


def suggest(catalog: Catalog) -> str:
    """A rules file to start from. Each draft adds to inference, and what is only a guess is commented out."""
    parts = [f"# Rules for {visible(catalog.server)}, drafted from its manifest. Check each one.\nversion = 1"]
    gaps = {cover.tool for cover in writes(catalog) if cover.is_a_gap}
    reads = Reads(catalog)
    for tool in sorted(catalog.tools):
        call = ParsedCall(catalog, tool)
        kind = kind_of(call)
        if catalog.rule(tool) or kind.role == "read":
            continue
        head = ["[[rule]]", f"server = {_toml(catalog.server)}", f"tool = {_toml(tool)}"]
        if kind.role != "write":
            why = f"It is not repeated, as {visible(kind.why)}. Only if a repeat is harmless:"
            parts.append(_guess(why, [*head, "read_only = true"]))
        elif len(roles.operations(catalog, tool)) == 1 and (draft := _draft(call, reads)):
            parts.append("\n".join([*head, "infer = true", "depends = [", f"  {_toml(draft)},", "]"]))
        elif tool in gaps:
            why = "No read seems to go with it. Name one, or say that none does."
            parts.append(_guess(why, [*head, "depends = []"]))
    return "\n\n".join(parts) + "\n"


def _draft(write: ParsedCall, reads: Reads) -> Json | None:
    """A dependency on the read that asks for the write's thing, if each of its arguments has one of the write's."""
    ours = [name for name in write.catalog.parameters(write.tool) if _takes_a_single_value(write, name)]
    ids = [name for name in ours if names_a_key(name) and kinds_of(name) <= set(write.name.nouns)]
    compare = "fields" if write.catalog.by_fields else "record"
    for read in reads_for(write, reads)[0] if Operation(write).effect != "add" else ():
        args = {name: name if name in ours else next(iter(ids), "") for name in read.required}
        if (
            args
            and all(args.values())
            and all(_takes_a_single_value(read, name) for name in args)
            and not read.selector
        ):
            return {"read": read.tool, "args": args, "optional": True, "compare": compare}
    return None


def _takes_a_single_value(call: ParsedCall, argument: str) -> bool:
    return not Schema(call.catalog.schema(call.tool)).fault(argument, SINGLE_VALUE)


def _guess(why: str, lines: list[str]) -> str:
    return "\n".join(f"# {line}" for line in (why, *lines))


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml(key) for key in value)
        pairs = (f"{key} = {_toml(inner)}" for key, inner in zip(keys, value.values(), strict=True))
        return "{ " + ", ".join(pairs) + " }"
    if not isinstance(value, str):
        return json.dumps(value)
    text = value.encode(errors="replace").decode()
    return '"' + "".join(c if " " <= c <= "~" and c not in '"\\' else f"\\U{ord(c):08x}" for c in text) + '"'
