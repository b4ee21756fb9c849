"""Let the guard meet a round of servers for the first time, on its defaults, and write the round's record."""

import argparse
import json
import subprocess

from benchmarks.field import report
from benchmarks.field.catalog import BY_FOLDER, ROUNDS, first_contact_file
from benchmarks.field.measure import Options, measure_all, require_valid
from benchmarks.isolation import ROOT


def git(*words):
    return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.field.first_contact", description=__doc__)
    parser.add_argument("round", choices=ROUNDS)
    parser.add_argument("--jobs", type=int, default=2, choices=range(1, 7), metavar="N", help="servers at a time")
    args = parser.parse_args()
    path = first_contact_file(args.round)
    if path.exists():
        parser.error(f"{args.round} has had its first contact: see {path}")
    if git("status", "--porcelain", "--", "src", "adapters", "benchmarks/field", ":!*/first_contact.json"):
        parser.error("commit your changes first, since the record names the commit that it measured")
    commit = git("rev-parse", "--short", "HEAD")
    flows = {name: server.flows for name, server in BY_FOLDER[args.round].items()}
    require_valid(measure_all(flows, Options(("control",), reuses_control=True), args.jobs))
    scores = measure_all(flows, Options(("default",), reuses_control=True, verbose=1), args.jobs)
    rows = ",\n".join(f"  {json.dumps(score._asdict())}" for score in scores)
    path.write_text(f'{{"commit": "{commit}", "scores": [\n{rows}\n]}}\n')
    print(report.summary([]))


if __name__ == "__main__":
    main()
