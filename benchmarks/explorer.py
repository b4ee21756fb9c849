"""Run the explorer on the async memory tool of `anthropic`, with CVE-2026-34452 and without."""

import argparse
import json
import os
import subprocess
import sys
import tempfile

from benchmarks.isolation import ROOT
from benchmarks.tables import table

RELEASES = {"0.86.0": "affected", "0.87.0": "fixed"}


def explore(version):
    environment = f".tools/anthropic/{version}"
    subprocess.run(["make", "-s", f"{environment}/.ready"], cwd=ROOT, stdout=sys.stderr, check=True)
    with tempfile.TemporaryDirectory() as home:
        variables = {**os.environ, "PYTHONPATH": "src", "STATEGUARD_HOME": home}
        command = [ROOT / environment / "bin/python", "-m", "benchmarks.explorer_memory_tool"]
        return json.loads(subprocess.check_output(command, cwd=ROOT, env=variables))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="changes nothing: the whole run is quick")
    parser.parse_args()
    found = {version: explore(version) for version in RELEASES}
    rows = [
        [*case, *(found[version][index][2] for version in RELEASES)] for index, (*case, _) in enumerate(found["0.86.0"])
    ]
    header = ["Command", "Outside change", *(f"{version} ({state})" for version, state in RELEASES.items())]
    print(
        f"""## The explorer on other people's code

In `anthropic` 0.86.0, the async memory tool checks where a path leads and then uses the path as it was given, so a link
that is pointed elsewhere in between leads out of the memory folder (CVE-2026-34452). Release 0.87.0 uses the resolved
path. The [explorer](../../docs/guides/testing.md) is given one command, one change, and the invariant that nothing
outside the folder is read or written. We wrote those knowing the fault; the explorer is not told when to make the
change.

{table(header, rows)}"""
    )


if __name__ == "__main__":
    main()
