"""How long a passing hook takes, against a bare interpreter start."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 6
LEDGER = 500
STATEGUARD = str(Path(sys.executable).with_name("stateguard"))
TEXT = "".join(f"value_{number} = compute({number})  # a line of ordinary length\n" for number in range(150))


class Session:
    """A Claude Code session in a project of its own. `times` holds each step's ratios to a bare start."""

    def __init__(self, root: Path, name: str):
        self.folder = root / name
        self.folder.mkdir()
        self.environment = {
            "PATH": os.defpath,
            "STATEGUARD_HOME": str(root / f"{name}-state"),
            "PYTHONPYCACHEPREFIX": str(root / "bytecode"),
            "CLAUDE_CODE_SESSION_ID": name,
            "CLAUDE_CODE_SHELL_PREFIX": "stateguard-prefix.sh",
        }
        self.common = {"session_id": name, "cwd": str(self.folder)}
        self.ids = itertools.count()
        self.times = {}

    def seconds(self, command, text=""):
        start = time.perf_counter()
        done = subprocess.run(command, input=text, env=self.environment, capture_output=True, text=True, check=True)
        elapsed = time.perf_counter() - start
        if done.stdout or done.stderr:
            raise SystemExit(f"the hook did not pass: {done.stdout}{done.stderr}")
        return elapsed

    def measure(self, step, text, *options):
        bare = self.seconds([sys.executable, "-c", "pass"])
        self.times.setdefault(step, []).append(
            (self.seconds([STATEGUARD, "hook", "claude-code", *options], text), bare)
        )

    def event(self, step, name, **fields):
        self.measure(step, json.dumps({**self.common, "hook_event_name": name, **fields}))

    def call(self, step, tool, arguments, run):
        fields = {"tool_name": tool, "tool_input": arguments, "tool_use_id": str(next(self.ids))}
        self.event(f"before {step}", "PreToolUse", **fields)
        if tool == "Bash":
            self.measure("shell prefix", f"eval '{arguments['command']}' && pwd", "--approved")
        self.event(f"after {step}", "PostToolUse", **fields, tool_response=run())
        self.event("end of a turn", "PostToolBatch")

    def fill(self, count):
        for batch in range(count // 100):
            for number in range(100):
                (self.folder / f"m{batch}_{number}.py").write_text(TEXT)
            self.call("filling", "Bash", {"command": f"cat m{batch}_*.py"}, lambda: {"stdout": TEXT})

    def round(self):
        file = self.folder / "app.py"
        if not file.exists():
            file.write_text(TEXT)
        path, old = {"file_path": str(file)}, file.read_text().splitlines()[0]
        new = f"first = {next(self.ids)}  # edited"

        def change(text):
            file.write_text(text)
            return {}

        self.call("`Read`", "Read", path, lambda: {"type": "text", "file": {"content": file.read_text()}})
        edit = {**path, "old_string": old, "new_string": new}
        self.call("`Edit`", "Edit", edit, lambda: change(file.read_text().replace(old, new)))
        command = {"command": "black app.py && python app.py | tail -n 5"}
        self.call("format and run", "Bash", command, lambda: change(file.read_text() + "\n"))


def ratio(pairs):
    return statistics.median(hook / bare for hook, bare in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few rounds, to see that it runs")
    rounds = 3 if parser.parse_args().quick else 30
    with tempfile.TemporaryDirectory() as root:
        sessions = [Session(Path(root), "short"), Session(Path(root), "long")]
        sessions[1].fill(LEDGER)
        for number in range(-1, rounds):  # the first round compiles and fills the caches
            print(f"round {number + 1} of {rounds}", file=sys.stderr)
            for session in sessions:
                if number == 0:
                    session.times.clear()
                session.round()
    bare = statistics.median(bare for pairs in sessions[0].times.values() for _, bare in pairs)
    print("## Coding-agent hooks\n")
    print(f"| step | 1 file read | {LEDGER} files read | target | met |\n|---|---|---|---|---|")
    for step in sessions[0].times:
        ratios = [ratio(session.times[step]) for session in sessions]
        met = "yes" if max(ratios) <= TARGET else "in a short session" if ratios[0] <= TARGET else "no"
        print(f"| {step} | {ratios[0]:.1f} x | {ratios[1]:.1f} x | at most {TARGET} x | {met} |")
    print(
        f"\nWall time of a passing `stateguard hook claude-code` process, as a multiple of `python -c pass` "
        f"({bare * 1000:.1f} ms) run just before it. Median of {rounds} rounds, with compiled bytecode and files of "
        f"{len(TEXT) // 1000} kB. The other agents' hooks take the same path."
    )


if __name__ == "__main__":
    main()
