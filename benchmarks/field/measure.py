"""Score one server's flows in each mode, against what they do with no guard."""

import hashlib
import json
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.field import contents, seam
from benchmarks.field.catalog import HERE, SERVERS, install
from benchmarks.field.flows import INSTALLED, Kind
from benchmarks.field.play import MODES, Outcome, Verdict, play
from benchmarks.field.report import Score
from benchmarks.isolation import leave_the_network


@dataclass(frozen=True)
class Options:
    modes: tuple[str, ...] = tuple(MODES)
    #: Whether results with no guard may come from an earlier run.
    reuses_control: bool = False
    #: 1 shows the calls of flows that go wrong, and 2 those of all flows.
    verbose: int = 0


class Control:
    """A server's results with no guard. They are kept on disk until its module or what that runs on changes."""

    def __init__(self, name, service, reuses):
        self._server, self._service = SERVERS[name], service
        self._file, self._version = INSTALLED / "control" / f"{name}.json", _version_of(self._server)
        kept = json.loads(self._file.read_text()) if reuses and self._file.exists() else {}
        self._results = kept["results"] if kept.get("version") == self._version else {}

    def outcome(self, flow):
        if result := self._results.get(flow.name):
            return Outcome(flow, Verdict(result["verdict"]), stored=result["stored"])
        outcome = play(self._server, self._service, flow, MODES["control"])
        if outcome.is_right(MODES["control"]):
            self._results[flow.name] = {"verdict": outcome.verdict, "stored": outcome.stored}
            self._file.parent.mkdir(exist_ok=True)
            self._file.write_text(json.dumps({"version": self._version, "results": self._results}))
        return outcome


def _version_of(server):
    sources = [Path(server.__file__), *(HERE / name for name in ("contents.py", "flows.py", "sql_flows.py"))]
    installed = [(INSTALLED / package / ".ready").stat().st_mtime for package in server.World.installs]
    texts = [path.read_text() for path in [*sources, *sorted(HERE.glob("backends/*.py"))]]
    return hashlib.sha256(json.dumps([texts, installed]).encode()).hexdigest()


def measure_all(flows_by_server, options, jobs):
    """Install the servers, leave the network, and return a score for each flow and mode."""
    install(flows_by_server)
    leave_the_network()
    with ThreadPoolExecutor(jobs) as pool:
        by_server = pool.map(lambda name: measure(name, flows_by_server[name], options), flows_by_server)
        return [score for scores in by_server for score in scores]


def measure(name, flows, options):
    server, scores, has_preset = SERVERS[name], [], True
    with server.World.shared_service() as service:
        control = Control(name, service, options.reuses_control)
        for key in options.modes:
            if key == "inference" and not has_preset:
                scores += [score._replace(mode=key) for score in scores if score.mode == "default"]
                continue
            for flow in flows:
                outcome = control.outcome(flow) if key == "control" else play(server, service, flow, MODES[key])
                if key == "default" and outcome.server:
                    has_preset = seam.has_preset(outcome.server)
                scores.append(score_of(name, key, outcome, control, options.verbose))
    return scores


def score_of(name, key, outcome, control, verbose=0):
    """A flow's score, which is also reported on stderr."""
    flow, stuck, altered = outcome.flow, outcome.cleared.count(False), ""
    if flow.kind == Kind.QUIET and outcome.stored is not None:
        altered = contents.difference(control.outcome(flow).stored or [], outcome.stored)
    right = outcome.is_right(MODES[key]) and not altered
    score = Score(name, key, flow.kind, flow.name, outcome.verdict, right, len(outcome.cleared), stuck, bool(altered))
    lines = [f"{name} {key} {flow.kind} {flow.name}: {score.summary}"]
    if verbose > right:
        lines += _calls_of(outcome)
    lines += [textwrap.indent(text[:1500], "  ? ") for text in (outcome.problem, altered) if text]
    sys.stderr.write("\n".join([*lines, ""]))
    return score


def _calls_of(outcome):
    for tool, arguments, reply in outcome.transcript:
        yield f"  > {tool} {json.dumps(arguments, ensure_ascii=False)[:400]}"
        yield textwrap.indent(reply.text[:1200], "    ! ") if reply.failed else f"    {reply.text[:700]!r}"


def require_valid(scores):
    """End the program if a flow is wrong even with no guard."""
    if invalid := [f"{score.server} {score.flow}" for score in scores if score.mode == "control" and not score.right]:
        sys.exit(f"these flows do not do what they claim with no guard: {', '.join(invalid)}")
