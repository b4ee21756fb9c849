"""Score the guard in this process, on the recordings that `make recordings` has made."""

import argparse
import json
import os
import re
import sys
import tempfile
import textwrap
from collections import Counter
from unittest import mock

from benchmarks.field import recordings, seam
from benchmarks.field.flows import Kind
from benchmarks.field.playback import play_back


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field.score", description=__doc__)
    parser.add_argument("servers", nargs="*", metavar="SERVER", help="a regular expression for whole names of servers")
    parser.add_argument("--only", default="", metavar="REGEX", help="only flows with such a name")
    parser.add_argument("--compare", choices=("record", "fields"), help="as for the proxy")
    parser.add_argument("--no-presets", action="store_true", help="use no preset")
    parser.add_argument(
        "--verbose", "-v", action="count", default=0, help="show the calls of flows that go wrong; twice: of all flows"
    )
    parser.add_argument("--width", type=int, default=1200, metavar="N", help="show N characters of each reply")
    return parser.parse_args()


def lines_of(result, width):
    for call in result.calls:
        yield f"  > {call.params['name']} {json.dumps(call.params.get('arguments', {}), ensure_ascii=False)[:width]}"
        for when, key, text in call.replays:
            yield f"      replay {when}: {key[:200]}" + (f" is now {text[:width]!r}" if text is not None else "")
        if call.refusal:
            yield textwrap.indent(call.refusal, "    ! ")
        else:
            yield f"    {call.reply[:width]!r}"
        if call.note:
            yield textwrap.indent(call.note, "    ~ ")


def totals(results):
    counted = [result for result in results if not result.needs_live]
    flows = Counter(result.kind for result in counted)
    refused = Counter(result.kind for result in counted if result.refused)
    cleared = [is_clear for result in counted for is_clear in result.cleared]
    noted = sum(any(call.note for call in result.calls) for result in counted if result.kind == Kind.QUIET)
    parts = [f"{kind} refused {refused[kind]}/{flows[kind]}" for kind in Kind]
    parts += [f"cleared {sum(cleared)}/{len(cleared)}", f"quiet with a note {noted}"]
    return ", ".join([*parts, f"needing a live run {len(results) - len(counted)}"])


def is_wrong(result, args):
    """A needless refusal is wrong only where the user has asked for fields to be compared."""
    is_tolerated = result.kind == Kind.NEEDLESS and args.compare != "fields"
    return not all(result.cleared) or (result.refused != (result.kind == Kind.STALE) and not is_tolerated)


def score_server(name, args):
    """Print what goes wrong on one server, and return the results of its chosen flows."""
    settings = ({"compare": args.compare} if args.compare else {}) | (seam.WITHOUT_PRESETS if args.no_presets else {})
    results = []
    for conversation in recordings.load(name):
        if any(re.search(args.only, flow["name"]) for flow in conversation["flows"]):
            results += [result for result in play_back(conversation, settings) if re.search(args.only, result.name)]
    for result in results:
        is_notable = bool(result.needs_live) or is_wrong(result, args)
        if is_notable or args.verbose > 1:
            verdict = "refused" if result.refused else "passed"
            verdict = verdict.upper() if is_wrong(result, args) else verdict
            verdict += "" if all(result.cleared) else ", NOT CLEARED"
            verdict = f"needs a live run: {result.needs_live} ({verdict.lower()})" if result.needs_live else verdict
            print(f"{name} {result.kind} {result.name}: {verdict}")
            if args.verbose:
                print(*lines_of(result, args.width), sep="\n")
    return results


def main():
    args = parse()
    names = [name for name in recordings.names() if re.fullmatch("|".join(args.servers) or ".*", name)]
    if not names:
        sys.exit("there is no such recording; run `make recordings`")
    with tempfile.TemporaryDirectory(prefix="bench-") as home, mock.patch.dict(os.environ, STATEGUARD_HOME=home):
        results = [result for name in names for result in score_server(name, args)]
    print(totals(results))


if __name__ == "__main__":
    main()
