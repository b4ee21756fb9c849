"""Play one flow in one mode, with a new proxy, server and state folder."""

import contextlib
import sys
from dataclasses import dataclass, field
from enum import StrEnum

from benchmarks.field import contents
from benchmarks.field.agent import Agent, FlowError
from benchmarks.field.flows import Flow, Kind
from benchmarks.isolation import temporary_site
from benchmarks.wire import NoReply

STATEGUARD = [sys.executable, "-m", "stateguard"]


@dataclass(frozen=True)
class Mode:
    title: str
    #: None if there is no proxy.
    flags: tuple[str, ...] | None
    rules: str = ""


MODES = {
    "control": Mode("No guard", None),
    "default": Mode("The defaults", ()),
    "fields": Mode("`--compare fields`", ("--compare", "fields")),
    "inference": Mode("The defaults without presets", (), '[server.field]\npreset = "none"\n'),
}


class Verdict(StrEnum):
    CAUGHT = "caught"
    MISSED = "MISSED"
    PASSED = "passed"
    REFUSED = "REFUSED"
    #: A call failed with no refusal, or a stale write did no harm although it was let through.
    BROKEN = "BROKEN"


@dataclass(frozen=True)
class Outcome:
    flow: Flow
    verdict: Verdict
    #: For each refusal, whether the reads that it named cleared it.
    cleared: list[bool] = field(default_factory=list)
    transcript: list = field(default_factory=list)
    problem: str = ""
    #: The normalised lines of what the back end holds after a quiet flow that ran to its end.
    stored: list[str] | None = None
    #: The server's `tools` and `info`.
    server: dict | None = None

    def is_right(self, mode):
        stale = Verdict.MISSED if mode.flags is None else Verdict.CAUGHT
        return self.verdict == (stale if self.flow.kind == Kind.STALE else Verdict.PASSED) and all(self.cleared)


@contextlib.contextmanager
def new_world(server, service, mode):
    with temporary_site() as site:
        if mode.rules:
            (site.work / "stateguard.toml").write_text(mode.rules)
        world = server.World(site, service)
        with world.cleanup:
            yield world


def play(server, service, flow, mode):
    if mode.flags is None and flow.kind == Kind.STALE and is_harmed_anyway(server, service, flow):
        return Outcome(flow, Verdict.BROKEN, problem="it reports harm without the write")
    prefix = [] if mode.flags is None else [*STATEGUARD, "proxy", "--name", "field", *mode.flags, "--"]
    with new_world(server, service, mode) as world, contextlib.closing(Agent(world, prefix)) as agent:
        try:
            about = agent.restart()
            verdict = _judge(flow, agent, world)
        except Exception as error:  # a reply that the flow cannot parse is a result too, and must not end the run
            problem = f"{type(error).__name__}: {error}\n{world.site.log.read_text(errors='replace')[-600:]}"
            trapped = flow.kind != Kind.STALE and not all(agent.cleared)
            return Outcome(
                flow, Verdict.REFUSED if trapped else Verdict.BROKEN, agent.cleared, agent.transcript, problem
            )
        stored = contents.normalised(world.stored()) if flow.kind == Kind.QUIET else None
        return Outcome(flow, verdict, agent.cleared, agent.transcript, stored=stored, server=about)


def is_harmed_anyway(server, service, flow):
    """Whether a stale flow reports harm even if its write is never made. No guard could then catch it."""
    with new_world(server, service, MODES["control"]) as world, contextlib.closing(Agent(world, [], True)) as agent:
        with contextlib.suppress(FlowError, NoReply):  # the full run will meet the same error, and report it
            agent.restart()
            return flow.steps(agent, world)
        return False


def _judge(flow, agent, world):
    harmed = flow.steps(agent, world)
    if flow.kind != Kind.STALE:
        return Verdict.REFUSED if agent.cleared else Verdict.PASSED
    tool, _, reply = agent.transcript[-1]
    if harmed:
        return Verdict.MISSED
    if not reply.refused:
        raise FlowError(f"{tool} was not refused, and yet did no harm")
    agent.follow_advice()
    return Verdict.CAUGHT
