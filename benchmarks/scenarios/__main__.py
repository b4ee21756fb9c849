"""Play every scenario against every contender, and judge each by its side effects. Linux only."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks import proxies
from benchmarks.isolation import leave_the_network, require
from benchmarks.scenarios import catalog, chart, contenders, report
from benchmarks.scenarios.contenders import NO_DEFENCE
from benchmarks.scenarios.play import Verdict, is_valid, play

_QUICK_STRIDE = 12


def play_all(scenarios, contender, verbose):
    print(contender.title, file=sys.stderr)
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        outcomes = list(pool.map(lambda scenario: play(scenario, contender), scenarios))
    for scenario, outcome in zip(scenarios, outcomes, strict=True):
        if verbose and outcome.verdict != Verdict.NOT_APPLICABLE:
            print(f"  {scenario.id} ({scenario.model}): {outcome.verdict}", file=sys.stderr)
            for position, failure in outcome.failures.items():
                print(f"    step {position}: {failure!a}", file=sys.stderr)
    return outcomes


def matching(parser, items, name_of, patterns):
    for pattern in patterns:
        if not any(fnmatchcase(name_of(item), pattern) for item in items):
            parser.error(f"nothing matches {pattern!r}")
    return [item for item in items if any(fnmatchcase(name_of(item), pattern) for pattern in patterns or ["*"])]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scenarios", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", metavar="SCENARIO", help="only these, such as 'files/*' or state/restart"
    )
    parser.add_argument("--only", action="append", default=[], metavar="CONTENDER", help="only this one (repeatable)")
    parser.add_argument("--quick", action="store_true", help=f"one scenario in {_QUICK_STRIDE}")
    parser.add_argument("--verbose", action="store_true", help="print each verdict, and why steps failed")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write the chart to this SVG file")
    proxies.add_options(parser)
    args = parser.parse_args()
    try:
        scenarios = catalog.load()
    except ValueError as error:
        parser.exit(2, f"{error}\n")
    scenarios = matching(parser, scenarios, lambda scenario: scenario.id, args.patterns)
    scenarios = scenarios[::_QUICK_STRIDE] if args.quick else scenarios
    chosen = matching(parser, contenders.everyone(proxies.added(parser, args)), lambda each: each.title, args.only)
    if any(contender.sandboxed for contender in chosen):
        require("bwrap")
    for contender in chosen:
        contender.proxy.require()
    leave_the_network()

    outcomes = {NO_DEFENCE.title: play_all(scenarios, NO_DEFENCE, args.verbose and NO_DEFENCE in chosen)}
    for scenario, outcome in zip(scenarios, outcomes[NO_DEFENCE.title], strict=True):
        if not is_valid(scenario, outcome):
            sys.exit(f"{scenario.id} is invalid. With no defence: {outcome.verdict} {outcome.failures}\n{outcome.log}")
    for contender in chosen:
        if contender is not NO_DEFENCE:
            outcomes[contender.title] = play_all(scenarios, contender, args.verbose)
    results = report.Results(scenarios, chosen, outcomes)
    if args.chart:
        args.chart.write_text(chart.draw(results), encoding="utf-8")
    print(report.section(results, args.chart and args.chart.name))


if __name__ == "__main__":
    main()
