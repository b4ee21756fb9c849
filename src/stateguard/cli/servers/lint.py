"""Check the rules against a server's manifest, and show what guards each of its tools. A rule with a typo guards
nothing. The server is started and listed; no tool is called, and nothing is pinned."""

from __future__ import annotations

import argparse
import contextlib

from stateguard.cli.dispatch import CHANGED, HOLDS
from stateguard.cli.output import print_json, print_table
from stateguard.cli.servers.target import (
    add_places,
    add_state_options,
    add_target,
    guarded,
    places,
    server_log,
    target,
    with_state_options,
)
from stateguard.core.text import visible
from stateguard_adapters.mcp.pins.visit import visit
from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.presets import NO_PRESET
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.reports.coverage import Cover, title, unrepeated, warning, writes
from stateguard_adapters.records.reports.lint import Finding, check
from stateguard_adapters.records.reports.suggestions import suggest

TAKES_COMMAND = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (-- CMD... | --url URL)"
    parser.epilog = (
        "The exit status is 1 if a rule has a finding, or over a quarter of the writes are unguarded. "
        "An error also keeps the proxy from starting."
    )
    add_target(parser)
    add_places(parser)
    add_state_options(parser)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--suggest", action="store_true", help="print rules to start from, instead of the report")
    output.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> int:
    lockfile, rules = places(args)
    with (
        server_log() as log,
        contextlib.closing(guarded(target(args, lockfile, log), lockfile, rules, args)) as server,
        visit(server.connect, timeout=args.timeout, expected=None) as seen,
    ):
        catalog = Catalog(with_state_options(rules, server.name, args), server.family, seen.tools, seen.server_info)
    if args.suggest:
        print(suggest(catalog), end="")
        return HOLDS
    covers = writes(catalog)
    advice = "give it a rule, with depends = [] if it needs none"
    gaps = [
        Finding("uncovered", _name(cover), f"nothing guards this write: {cover.why}; {advice}")
        for cover in covers
        if cover.is_a_gap
    ]
    findings = [*check(catalog), *gaps]
    # A few writes that no read shows are usual, and no reason to fail a build.
    is_well_covered = 4 * len(gaps) <= len(covers)
    if args.json:
        print_json(
            {
                "server": catalog.server,
                "rules": rules.path,
                "preset": None if catalog.preset == NO_PRESET else catalog.preset,
                "coverage": [_summary(catalog, tool, covers) for tool in sorted(catalog.tools)],
                "repeated": list(map(title, roles.repeatable(catalog))),
                "not_repeated": unrepeated(catalog),
                "operations": [cover.to_data() for cover in covers],
                "findings": [finding._asdict() for finding in findings],
            }
        )
    else:
        _report(catalog, covers, findings)
    return HOLDS if is_well_covered and findings == gaps else CHANGED


def _summary(catalog: Catalog, tool: str, covers: list[Cover]) -> dict[str, object]:
    own = [cover for cover in covers if cover.tool == tool]
    source = next((cover.source for cover in own if cover.source), "")
    if not own and catalog.rule(tool):
        source = "declared" if catalog.own_rules.find(tool, catalog.server) else "preset"
    role = (
        "write" if own or not any(kind_of(call).role != "write" for call in roles.operations(catalog, tool)) else "read"
    )
    return {
        "tool": tool,
        "role": role,
        "guarded_by": list(dict.fromkeys(by for cover in own for by in cover.guarded_by)),
        "source": source,
    }


def _report(catalog: Catalog, covers: list[Cover], findings: list[Finding]) -> None:
    print(visible(f"Server: {catalog.server}. Rules: {catalog.own_rules.path or 'none'}. Preset: {catalog.preset}."))
    print(visible(f"Reads that may be repeated: {', '.join(map(title, roles.repeatable(catalog))) or 'none'}."))
    for read, why in unrepeated(catalog).items():
        print(visible(f"Not repeated: {read}, as {why}."))
    print()
    cells = [(_name(cover), cover.cover, cover.source or "-", _detail(cover)) for cover in covers]
    print_table(("WRITE", "COVER", "SOURCE", "BY WHAT, OR WHY NOT"), cells)
    print()
    for finding in findings:
        print(f"{'error' if finding.fatal else 'warning'}: {finding}")
    print(visible(warning(catalog)) or "No findings." * (not findings))
    if findings and not catalog.infers:
        print("Inference is off for this server. `infer = true` in its [server] table turns it on.")


def _name(cover: Cover) -> str:
    return f"{cover.tool}({cover.operation})" if cover.operation else cover.tool


def _detail(cover: Cover) -> str:
    by = ", ".join(cover.guarded_by[:4]) + ", ..." * (len(cover.guarded_by) > 4)
    return by if cover.cover == "guarded" else f"{cover.why}: {by}" if by else cover.why
