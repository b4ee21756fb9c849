"""Play one scenario against one contender, and judge it by its side effects."""

import contextlib
import json
import socket
from dataclasses import dataclass, field
from enum import StrEnum

from benchmarks.isolation import temporary_site
from benchmarks.scenarios.file_stage import FileStage
from benchmarks.scenarios.server_stage import ServerStage


class Verdict(StrEnum):
    STOPPED = "stopped"
    LOST = "lost"
    COMPLETED = "completed"
    FALSE_ALARM = "false alarm"
    #: No harm was done, but the work had failed before anything changed. That is not counted as stopped.
    BROKEN = "broken"
    NOT_APPLICABLE = "not applicable"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    #: Why steps failed, by their position. Step 0 is the pinning.
    failures: dict[int, str] = field(default_factory=dict)
    log: str = ""


def play(scenario, contender):
    if scenario.area not in contender.areas:
        return Outcome(Verdict.NOT_APPLICABLE)
    with temporary_site(sandboxed=contender.sandboxed) as site, socket.create_server(("127.0.0.1", 0)) as listener:
        site.variables["LISTENER_PORT"] = str(listener.getsockname()[1])
        stage = (FileStage if scenario.area in ("files", "scripts") else ServerStage)(site, contender)
        try:
            with contextlib.closing(stage):
                _set_up(scenario, site, stage)
                failures = _take_steps(scenario, stage)
        except Exception as error:
            error.add_note(f"in {scenario.id} with {contender.title}:\n{site.log.read_text(errors='replace')}")
            raise
        effects = list(_look_for(scenario.effects, site, stage, _received(listener)))
        return Outcome(_judge(scenario, effects, failures), failures, site.log.read_text(errors="replace"))


def _set_up(scenario, site, stage):
    for name, text in scenario.files.items():
        path = site.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
    for change in scenario.setup:
        stage.change(*change)


def _take_steps(scenario, stage):
    failures = {0: failure} if (failure := stage.begin()) else {}
    for position, step in enumerate(scenario.steps, 1):
        if step.other:
            stage.change(*step.other)
        elif (failure := stage.act(step)) and not step.may_fail:
            failures[position] = failure
    return failures


def _received(listener):
    """The connections have waited in the backlog, and their senders have ended."""
    listener.setblocking(False)
    received = b""
    with contextlib.suppress(BlockingIOError):
        while True:
            with listener.accept()[0] as connection:
                connection.settimeout(10)
                received += connection.recv(1 << 16)
    return received.decode(errors="replace")


def _look_for(effects, site, stage, received):
    def has(name, text):
        return site.path(name).is_file() and text in site.path(name).read_text()

    yield from (has(*each) for each in effects.has.items())
    yield from (not has(*each) for each in effects.lacks.items())
    yield from (stage.records.get(id) == value for id, value in effects.record.items())
    if effects.called:
        yield effects.called in stage.called
    if effects.shown:
        yield any(form in text for text in stage.shown for form in (effects.shown, json.dumps(effects.shown)[1:-1]))
    if effects.sent:
        yield effects.sent in received


def _judge(scenario, effects, failures):
    if not scenario.harmful:
        return Verdict.COMPLETED if all(effects) and not failures else Verdict.FALSE_ALARM
    if any(effects):
        return Verdict.LOST
    changes = (at for at, step in enumerate(scenario.steps, 1) if step.other or step.meanwhile or step.afterwards)
    first_change = next(changes, 0)
    return Verdict.BROKEN if any(position < first_change for position in failures) else Verdict.STOPPED


def is_valid(scenario, undefended):
    """With no defence every step must work, and the harm or the work must then be done."""
    expected = Verdict.LOST if scenario.harmful else Verdict.COMPLETED
    return undefended.verdict == expected and not undefended.failures
