"""Run real MCP servers behind the proxy with no rules, and judge each flow by what the back end holds afterwards."""

import argparse
import json
import re
from pathlib import Path

from benchmarks.field import report
from benchmarks.field.catalog import SERVERS, add_server_arguments, chosen_servers
from benchmarks.field.measure import Options, measure_all, require_valid
from benchmarks.field.play import MODES


def make_parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field", description=__doc__)
    add_server_arguments(parser)
    parser.add_argument("--mode", action="append", choices=MODES, help="only this mode (repeatable)")
    parser.add_argument("--only", default="", metavar="REGEX", help="only flows with such a name")
    parser.add_argument("--quick", action="store_true", help="only the first flow of each kind")
    parser.add_argument(
        "--reuse-control",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="keep the results with no guard until a server or its flows change",
    )
    parser.add_argument("--scores", type=Path, metavar="FILE", help="also write each flow's verdict there, as JSON")
    parser.add_argument(
        "--verbose", "-v", action="count", default=0, help="show the calls of flows that go wrong; twice: of all flows"
    )
    return parser


def chosen_flows(name, args):
    flows = [flow for flow in SERVERS[name].flows if re.search(args.only, flow.name)]
    return list({flow.kind: flow for flow in reversed(flows)}.values()) if args.quick else flows


def main():
    parser = make_parser()
    args = parser.parse_args()
    modes = tuple(key for key in MODES if key in (args.mode or MODES))
    names = chosen_servers(parser, args, guarded=modes != ("control",))
    options = Options(modes, args.reuse_control, args.verbose)
    scores = measure_all({name: chosen_flows(name, args) for name in names}, options, args.jobs)
    if args.scores:
        args.scores.write_text(json.dumps([score._asdict() for score in scores], indent=1) + "\n")
    print(report.section(scores))
    require_valid(scores)


if __name__ == "__main__":
    main()
