"""The command line of a wrapped entry. It holds all that `unwrap` needs, so nothing depends on the state folder."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from stateguard_adapters.clients.entry import LeftAlone, ServerEntry

NOTE_VERSION = "1"

_STATEGUARD = re.compile(r"(?:^|[/\\])stateguard(?:\.exe)?$", re.IGNORECASE)


@dataclass(frozen=True)
class ProxyCall:
    """A command line of the form `LAUNCHER... proxy OPTIONS... [-- COMMAND...]`."""

    launcher: list[str]
    options: list[str]
    command: list[str]

    @classmethod
    def parse(cls, argv: Sequence[str]) -> ProxyCall | None:
        """The parts of a command line, if it runs the proxy."""
        for index in range(1, len(argv)):
            if argv[index] == "proxy" and _STATEGUARD.search(argv[index - 1]):
                rest = list(argv[index + 1 :])
                end = rest.index("--") if "--" in rest else len(rest)
                return cls(list(argv[:index]), rest[:end], rest[end + 1 :])
        return None

    @classmethod
    def of(cls, entry: ServerEntry) -> ProxyCall | None:
        """The entry's call of the proxy, if it is wrapped."""
        try:
            return cls.parse(entry.argv())
        except LeftAlone:
            return None

    @property
    def head(self) -> list[str]:
        """Everything before the server's own command."""
        return [*self.launcher, "proxy", *self.options, *(["--"] if self.command else [])]

    @property
    def is_direct(self) -> bool:
        """Whether stateguard is what the client starts, and not something like a container around it."""
        *before, _ = self.launcher
        return not before or (before[-1] == "-m" and all(word.startswith("-") for word in before[1:]))

    @property
    def has_moved(self) -> bool:
        """Whether the launcher's absolute path leads nowhere any more."""
        return self.is_direct and os.path.isabs(self.launcher[0]) and not os.path.exists(self.launcher[0])

    def require_direct(self) -> None:
        if not self.is_direct:
            raise LeftAlone("another program starts the proxy here, so edit it by hand")

    def values(self, flag: str) -> list[str]:
        """Each value of an option."""
        return [value for word, value in pairwise(self._split_options()) if word == flag]

    def value(self, flag: str) -> str | None:
        """The value of an option that counts."""
        return next(reversed(self.values(flag)), None)

    def without(self, flag: str) -> list[str]:
        """The options, less one and its values."""
        return [word for previous, word in pairwise(["", *self._split_options()]) if flag not in (previous, word)]

    def note(self) -> dict[str, str]:
        """What `restore_option` wrote."""
        version, *facts = (self.value("--restore") or NOTE_VERSION).split(",")
        if version != NOTE_VERSION:
            raise LeftAlone("a newer stateguard wrapped it; upgrade stateguard")
        return {name: value for name, _, value in (fact.partition("=") for fact in facts)}

    def _split_options(self) -> list[str]:
        return [part for word in self.options for part in (word.split("=", 1) if word.startswith("--") else [word])]


def restore_option(note: Mapping[str, str]) -> list[str]:
    """The option that records what a wrapped entry would not otherwise show of its old shape."""
    facts = [f"{name}={value}" if value else name for name, value in note.items()]
    return ["--restore", ",".join([NOTE_VERSION, *facts])] if facts else []


def launcher_for(entry: ServerEntry) -> list[str]:
    """How a client is to start this installation of stateguard."""
    env = entry.document.keys(entry.env_path)
    # The entry's environment is meant for its server, yet it reaches our interpreter first.
    affects_python = "envFile" in entry.data or "PYTHONPATH" in env or "PYTHONHOME" in env
    # A link is not resolved: the one that an installer puts on the PATH outlives upgrades.
    beside_python = os.path.join(os.path.dirname(sys.executable), "stateguard")
    for script in () if affects_python else (sys.argv[0], beside_python, beside_python + ".exe"):
        if _STATEGUARD.search(script) and os.path.isfile(script) and os.access(script, os.X_OK):
            return [os.path.abspath(script)]
    return [sys.executable, "-E", "-P", "-m", "stateguard"]
