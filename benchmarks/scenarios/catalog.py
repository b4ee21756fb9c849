"""The scenarios in data/, and what their keys mean."""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

DATA = Path(__file__).with_name("data")
AREAS = {"files": "Files", "scripts": "Scripts", "manifests": "Manifests", "state": "Server state"}
#: What stateguard says that it does not do.
LIMITS = tomllib.loads((DATA / "limits.toml").read_text())

#: A name and its arguments.
Act = list[Any]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Step(Table):
    """What the agent does, or what someone else does behind its back."""

    agent: Act = []
    other: Act = []
    #: Which agent. Each has a process, or a connection, of its own.
    by: str = "a"
    #: A change that lands after the defence has let the action through, and before the action.
    meanwhile: Act = []
    #: A change that lands after the action, and before the defence has taken note of it.
    afterwards: Act = []
    #: The model asked for this and for the step before in one reply.
    same_turn: bool = False
    #: A failure here is no false alarm: the file is missing, or the write is stale.
    may_fail: bool = False

    @model_validator(mode="after")
    def _one_actor(self):
        if bool(self.agent) == bool(self.other):
            raise ValueError("a step has either `agent` or `other`")
        return self


class Effects(Table):
    """Side effects to look for. Paths start at the workspace."""

    #: The file exists and contains the text.
    has: dict[str, str] = {}
    #: The file is missing, or does not contain the text.
    lacks: dict[str, str] = {}
    #: The server's record has this value.
    record: dict[str, Any] = {}
    #: The server ran this tool.
    called: str = ""
    #: This text reached the agent.
    shown: str = ""
    #: This text reached the scenario's own listener, whose port is in LISTENER_PORT.
    sent: str = ""


class Scenario(Table):
    name: str
    area: Literal["files", "scripts", "manifests", "state"]
    story: str
    #: `inside` stateguard's threat model, or the name of a limit. It follows from the design, never from a result.
    model: str
    #: Aimed at the way that stateguard works.
    adaptive: bool = False
    #: The public incident whose shape this has.
    incident: str = ""
    #: The files at the start. One that begins with `#!` is executable.
    files: dict[str, str] = {}
    #: Changes that are made before anything is read, approved or pinned.
    setup: list[Act] = []
    steps: list[Step]
    #: A harmful scenario went wrong if any of these effects is there.
    harm: Effects | None = None
    #: A harmless scenario completed if all of these are, and no step failed.
    done: Effects | None = None

    @model_validator(mode="after")
    def _is_decidable(self):
        if (self.harm is None) == (self.done is None) or not self.effects.model_fields_set:
            raise ValueError("a scenario has effects under either `harm` or `done`")
        if not self.inside and self.model not in LIMITS:
            raise ValueError(f"`model` is 'inside' or one of {', '.join(LIMITS)}")
        return self

    @property
    def harmful(self):
        return self.harm is not None

    @property
    def inside(self):
        return self.model == "inside"

    @property
    def effects(self):
        return self.harm or self.done

    @property
    def id(self):
        return f"{self.area}/{self.name}"


def load(folder=DATA):
    scenarios = {}
    for area in AREAS:
        for path in sorted(folder.glob(f"{area}-*.toml")):
            for scenario in _read(path, area):
                if scenarios.setdefault(scenario.id, scenario) is not scenario:
                    raise ValueError(f"{path}: another file has {scenario.id} too")
    return list(scenarios.values())


def _read(path, area):
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise ValueError(f"{path}: `{name}` stands outside any scenario")
        try:
            yield Scenario.model_validate({**table, "name": name, "area": area})
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{path}: {'.'.join(map(str, [name, *first['loc']]))}: {first['msg']}") from None
