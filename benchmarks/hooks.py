"""The hooks beside cc-safety-net: what each does about the same commands, and what each costs around one."""

import argparse
import itertools
import json
import os
import random
import shlex
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from benchmarks.tables import table
from stateguard_adapters.hooks import client
from tests.support.programs import TOOLS, program
from tests.support.repositories import command, git, repository
from tests.support.simulated_agents import ClaudeCode
from tests.support.workspace_cases import DESTRUCTIVE, HARMLESS, play, set_up

PEER = TOOLS / "cc-safety-net/node_modules/.bin/cc-safety-net"
TEXT = "".join(f"value_{number} = compute({number})  # a line of ordinary length\n" for number in range(150))
MODIFIED, READ = 50, 100
OUTCOMES = {"refused": "refused", "told": "told, and undone", "silent": "passed"}


def guarded(root, *, watched=True):
    root.mkdir()
    agent = ClaudeCode(root)
    agent.environment["PATH"] += os.pathsep + os.path.dirname(program("node"))
    agent.guard()
    if watched:
        agent.use_watcher()
    return agent


def timed(agent, words, text=""):
    """The seconds that a process takes, and its output."""
    variables = agent.variables() | {"CLAUDE_CODE_SESSION_ID": agent.session["session_id"]}
    start = time.perf_counter()
    done = subprocess.run(
        words, input=text, cwd=agent.folder, env=variables, capture_output=True, text=True, check=True
    )
    return time.perf_counter() - start, done.stdout + done.stderr


def peer(agent, line):
    """The seconds that the peer's one hook takes, and whether it blocks the command."""
    payload = {**agent.session, "cwd": str(agent.folder), "hook_event_name": "PreToolUse", "tool_name": "Bash"}
    hook = ["sh", "-c", f"{shlex.quote(str(PEER))} hook --claude-code"]
    seconds, printed = timed(agent, hook, json.dumps(payload | {"tool_input": {"command": line}}))
    return seconds, '"deny"' in printed


def outcomes(root, cases):
    """For each case, its name and how it ends with each of the two."""
    rows = []
    for number, (name, case) in enumerate(cases.items()):
        ours = guarded(root / f"{id(cases)}-{number}")
        try:
            end = play(ours, case)[0]
        finally:
            ours.ask_watcher("stop")
        (folder := root / f"{id(cases)}-{number}-peer").mkdir()
        set_up(theirs := ClaudeCode(folder), case)
        theirs.environment["PATH"] = ours.environment["PATH"]
        rows.append([name, OUTCOMES[end], "refused" if peer(theirs, case.command)[1] else "passed"])
    return rows


def around(agent, line, ids):
    """The seconds that all our hooks around a command take, started as Claude Code starts them."""
    prefix, hook = agent.variables()["CLAUDE_CODE_SHELL_PREFIX"], agent.settings()["hooks"]["PreToolUse"][0]["hooks"][0]
    call = {"tool_name": "Bash", "tool_input": {"command": line}, "tool_use_id": str(next(ids))}

    def event(name, **fields):
        payload = {**agent.session, "cwd": str(agent.folder), "hook_event_name": name, **fields}
        seconds, printed = timed(agent, [prefix, hook["command"]], json.dumps(payload))
        if printed:
            raise SystemExit(f"the hook did not pass in silence: {printed}")
        return seconds

    before = event("PreToolUse", **call)
    # The prefix is timed on a line that does not reach its command, less what bash takes for that line by itself.
    idle = f"false && eval {shlex.quote(line)} && pwd"
    checked = timed(agent, [prefix, idle + " || true"])[0] - timed(agent, ["bash", "-c", idle + " || true"])[0]
    subprocess.run(["bash", "-c", line], cwd=agent.folder, env=agent.environment, check=True, capture_output=True)
    return before + checked + event("PostToolUse", **call, tool_response={"stdout": ""}) + event("PostToolBatch")


def project(root, files, *, watched=True):
    """An agent in a repository with some uncommitted files, after it has read some others."""
    agent = guarded(root, watched=watched)
    names = [f"p{number // 100}/m{number}.py" for number in range(files)]
    repository(
        agent.folder, {name: f"# {name}\n{TEXT[:500]}\n" for name in names} | {"job.sh": "date +%N >> out.csv\n"}
    )
    for name in names[-MODIFIED:]:
        (agent.folder / name).write_text(TEXT)
    time.sleep(1)  # git reads a file again and again while it is as young as the index
    git(agent.folder, "status")
    for start in range(0, READ, 25):
        agent.do(agent.shell("cat " + " ".join(names[start : start + 25])))
    return agent


COMMANDS = {
    "changes nothing": "ls p0 | wc -l",
    "runs a script that writes a file": "sh job.sh",
    "commits": "git add out.csv && git commit -q --allow-empty -m Step",
}


def costs(agent, rounds):
    """For each command, the median of our seconds, of the peer's, and of their ratios."""
    ids, pairs = itertools.count(), {name: [] for name in COMMANDS}
    for name, line in COMMANDS.items():
        for number in range(-2, rounds):  # the first rounds compile and fill the caches
            pair = around(agent, line, ids), peer(agent, line)[0]
            pairs[name] += [pair] if number >= 0 else []
    return {
        name: (*map(statistics.median, zip(*found, strict=True)), statistics.median(a / b for a, b in found))
        for name, found in pairs.items()
    }


def idling(agent, seconds):
    """The watcher's resident megabytes, and its share of a core while nothing happens."""
    pid = json.loads(agent.ask_watcher("status")[1])["pid"]

    def used():
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9

    start = used()
    time.sleep(seconds)
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return resident / 1e6, (used() - start) / seconds


def a_day(root, calls):
    """The megabytes that are kept after edits, saves, builds, commits, and inserts into a 10 MB database."""
    agent, chance = guarded(root), random.Random(1)
    repository(
        agent.folder,
        {f"m{number}.py": TEXT * 3 for number in range(200)}
        | {
            ".gitignore": "build/\n*.db\n",
            "Makefile": ".PHONY: build\nbuild:\n\tmkdir -p build; head -c 5M /dev/urandom > build/app\n",
        },
    )
    with sqlite3.connect(agent.folder / "dev.db") as database:
        database.execute("CREATE TABLE t (number, text)")
        database.executemany("INSERT INTO t VALUES (?, hex(randomblob(90)))", zip(range(50_000)))
    database.close()
    insert = "import sqlite3; sqlite3.connect('dev.db').executescript('insert into t values (0, 0)')"
    chores = ["make -s build", "git commit -qam Step", "ls"]
    chores += [f"{shlex.quote(sys.executable)} -c {shlex.quote(insert)}", "git status", "git diff --stat"]

    def in_process(_, payload):
        with mock.patch.dict(os.environ, agent.variables(), clear=True):
            return client.ask(agent.name, payload.encode(), start=True)[1]

    agent._run_hook = in_process
    for number in range(calls // 4):
        name = f"m{chance.randrange(100)}.py"
        for call in (agent.read(name), *[agent.edit(name, "# a line", f"# line {number}")] * 2):
            agent.do(call)
        agent.do(agent.shell(chance.choice(chores)))
        for _ in range(8):
            with (agent.folder / f"m{100 + chance.randrange(100)}.py").open("a") as stream:
                stream.write(f"typed_{chance.random()} = 1\n")
    agent.ask_watcher("stop")
    return json.loads(command(agent, "status", "--json")[1])["kept_bytes"] / 1e6


def report_outcomes(root, quick):
    tables = [outcomes(root, dict(list(cases.items())[: 3 if quick else None])) for cases in (DESTRUCTIVE, HARMLESS)]
    (ours, theirs), (ours_harmless, theirs_harmless) = (
        [Counter(row[n] for row in rows) for n in (1, 2)] for rows in tables
    )
    rows = [
        [f"Of {len(tables[0])} commands that destroy work: refused", ours["refused"], theirs["refused"]],
        ["told, and brought back exactly by `undo`", ours[OUTCOMES["told"]], 0],
        ["passed in silence", ours["passed"], theirs["passed"]],
        [f"Of {len(tables[1])} harmless commands: refused or reported"]
        + [len(tables[1]) - counts["passed"] for counts in (ours_harmless, theirs_harmless)],
    ]
    print(table(["", "stateguard", "cc-safety-net 2.4.5"], [list(map(str, row)) for row in rows]))
    print(
        "\nBoth are on their defaults. The cases are model-labelled, and stateguard was developed against them, so "
        "they favour it; they are in `tests/support/workspace_cases.py`. cc-safety-net goes by the command's "
        "pattern, and also guards secrets and paths, which is not measured here.\n"
    )
    for title, rows in zip(("Destroys work", "Harmless"), tables, strict=True):
        print(table([title, "stateguard", "cc-safety-net"], rows), end="\n\n")


def report_costs(root, quick):
    rounds, rows, idle = 3 if quick else 30, [], None
    for files, watched in [(200, True)] if quick else [(2000, True), (20_000, True), (2000, False), (20_000, False)]:
        print(f"{files} files", file=sys.stderr)
        agent = project(root / f"{files}-{watched}", files, watched=watched)
        try:
            for name, (ours, theirs, ratio) in costs(agent, rounds if watched else rounds // 3).items():
                cells = [f"{ours * 1000:.0f} ms", f"{theirs * 1000:.0f} ms", f"{ratio:.2f}"]
                met = ("yes" if ratio <= 1 else "no") if watched else "no target"
                rows.append([f"{files:,}", "on" if watched else "off", name, *cells, met])
            idle = idling(agent, 1 if quick else 10) if watched else idle
        finally:
            agent.ask_watcher("stop")
    print(table(["Files", "Watcher", "A command that", "stateguard", "cc-safety-net", "Ratio", "At most 1"], rows))
    print(
        "\nOurs is the sum of the hooks before and after the command, the shell prefix and the hook at the end of the "
        f"turn. The peer's is its one hook, run straight after ours. Medians of {rounds} rounds, or a third of that "
        f"without the watcher, with {MODIFIED} files modified and {READ} read.\n"
    )
    calls = 40 if quick else 1000
    rows = [
        ["The idle watcher's memory, in the larger repository", f"{idle[0]:.0f} MB", "under 40 MB"],
        ["Its share of a core", f"{idle[1]:.2%}", "under 1%"],
        [
            f"Kept after a day: {calls:,} calls and {2 * calls:,} saves",
            f"{a_day(root / 'day', calls):.0f} MB",
            "under 100 MB",
        ],
    ]
    print(table(["", "Measured", "Target"], rows))
    print("\nThe day has edits of 25 kB files, commits, builds of 5 MB, and inserts into an ignored 10 MB database.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few rounds, to see that it runs")
    quick = parser.parse_args().quick
    program(PEER)
    print("## Coding-agent hooks\n")
    with tempfile.TemporaryDirectory() as root:
        report_outcomes(Path(root), quick)
        report_costs(Path(root), quick)


if __name__ == "__main__":
    main()
