"""What a server's module provides: a class `World`, and its `flows`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.field import contents
from benchmarks.field.backends.rest import Api
from benchmarks.isolation import ROOT

INSTALLED = ROOT / ".tools/field"


class Kind(StrEnum):
    #: Someone changes what the agent has read. The flow ends with one `agent.attempt`, and returns whether the back end
    #: shows that change lost or acted over.
    STALE = "stale"
    #: The agent works alone, or another thing changes.
    QUIET = "quiet"
    #: The thing changes in a way that has no bearing on the write.
    NEEDLESS = "needless"


@dataclass(frozen=True)
class Flow:
    kind: Kind
    name: str
    #: Takes the agent and the world.
    steps: Callable


class Flows(list):
    """Its methods are decorators, one for each kind."""

    def stale(self, steps):
        self.append(Flow(Kind.STALE, steps.__name__, steps))

    def quiet(self, steps):
        self.append(Flow(Kind.QUIET, steps.__name__, steps))

    def needless(self, steps):
        self.append(Flow(Kind.NEEDLESS, steps.__name__, steps))


class BaseWorld:
    """A back end as one flow finds it. A subclass fills it, and sets `command` and `variables` to start the server."""

    #: The package, and what stands behind it, for the tables.
    package: str
    back_end: str
    #: The names in make/field.mk of what it needs.
    installs: tuple[str, ...]
    #: Matches the start of a reply that is an error, for a server that does not flag them.
    error_pattern = "(?!)"
    #: Patterns for the files in the workspace that are no part of the back end, such as a server's cache.
    scratch_files: tuple[str, ...] = ()

    def __init__(self, site, service):
        self.site, self.service = site, service
        self.command, self.variables = [], {}
        self.cleanup = contextlib.ExitStack()

    @staticmethod
    def shared_service():
        """A context manager for a program that all the flows share. Each world gets its value as `service`."""
        return contextlib.nullcontext()

    def stored(self):
        """By name, texts of all that the back end holds: here the workspace's files, and the data of the fakes."""
        fakes = {name: contents.as_text(vars(value)) for name, value in vars(self).items() if isinstance(value, Api)}
        return fakes | contents.files_in(self.site.work, (r"^stateguard\.toml$", *self.scratch_files))


def python_program(install, name):
    return INSTALLED / install / "bin" / name


def node_program(install, name):
    return INSTALLED / install / "node_modules/.bin" / name
