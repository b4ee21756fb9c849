"""Someone commits to a file in the last window: after the guard's replay, and before the agent's write."""

import argparse
import contextlib
import itertools

from benchmarks.field.agent import Agent
from benchmarks.field.catalog import SERVERS, install
from benchmarks.field.play import MODES, STATEGUARD, new_world
from benchmarks.field.tuned.github import COMMIT, REPO
from benchmarks.tables import table

METHOD = """
The npm GitHub server stands before a fake of GitHub's API. In each of {rounds:,} rounds the agent reads a file and
writes it back with one more line, and gives no `sha`. An unguarded writer adds a line of its own just after the API has
answered the guard's replay. A round is lost if that line is then gone. Without the preset, the guard runs with
`preset = "none"`."""


def race(mode, rounds):
    """How many lines were lost, and how many writes refused."""
    prefix = [*STATEGUARD, "proxy", "--name", "field", "--"]
    with new_world(SERVERS["github"], None, MODES[mode]) as world, contextlib.closing(Agent(world, prefix)) as agent:
        agent.restart()
        hub, handle, lost, refused = world.hub, world.hub.handle, 0, 0

        def answer_and_commit(*request):
            answer = handle(*request)
            if next(requests) == 2:  # the first is the agent's read
                hub.files["notes.txt"] += "theirs\n"
            return answer

        hub.handle = answer_and_commit
        for number in range(rounds):
            hub.files["notes.txt"], requests = f"round {number}\n", itertools.count(1)
            text = agent("get_file_contents", **REPO, path="notes.txt")["content"]
            agent.attempt("create_or_update_file", **COMMIT, path="notes.txt", content=text + "mine\n")
            lost += "theirs" not in hub.files["notes.txt"]
            refused += agent.transcript[-1][2].refused
        return lost, refused


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 rounds, not 1,000")
    rounds = 20 if parser.parse_args().quick else 1000
    install(["github"])
    without, filled = race("inference", rounds), race("default", rounds)
    rows = [["No precondition", *without, "", ""], ["The preset's `sha`", *filled, 0, "no" if filled[0] else "yes"]]
    print("## The last window behind an MCP server\n")
    print(table(["Set-up", "Updates lost", "Refusals", "Target", "Met"], rows, numbers_from=1))
    print(METHOD.format(rounds=rounds))


if __name__ == "__main__":
    main()
