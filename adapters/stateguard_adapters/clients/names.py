"""Remember which entry is pinned under which name.

A name belongs to a place in a config, not to a command. So two clients can each have their own `github`, and
editing a command, even between `unwrap` and `wrap`, never starts from an empty pin.
"""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator

from typing_extensions import TypedDict

from stateguard.adapter import home, make_private_folder, parse_json, require_version, validate
from stateguard_adapters.clients.config_file import ConfigFile
from stateguard_adapters.clients.entry import ServerEntry

VERSION = 1
FILE_NAME = "clients.json"


class Claim(TypedDict):
    """The name and lockfile of one entry, and whether `wrap` or `unwrap` was the last to see it."""

    config: str
    entry: list[str]
    lock: str
    name: str
    wrapped: bool


class _Stored(TypedDict):
    version: int
    servers: list[Claim]


class Names:
    """The claims in the state folder. Changes stay in memory until `save`."""

    def __init__(self) -> None:
        self._file = ConfigFile(home(FILE_NAME))
        self.claims: list[Claim] = []
        if self._file.exists:
            data = parse_json(self._file.text, self._file.path)
            require_version(data, VERSION, self._file.path)
            validate(_Stored, data, self._file.path)
            self.claims = data["servers"]
        self._by_place = {(claim["config"], *claim["entry"]): claim for claim in self.claims}

    def find(self, entry: ServerEntry) -> Claim | None:
        """The claim of an entry."""
        return self._by_place.get(_place(entry))

    def choose(self, entry: ServerEntry, lock: str) -> str:
        """The name that the entry had, or else the plainest that no other entry has in this lockfile."""
        own = self.find(entry)
        taken = {claim["name"] for claim in self.claims if claim["lock"] == lock and claim is not own}
        if own and (own["lock"] == lock or own["name"] not in taken):
            return own["name"]
        return next(name for name in _candidates(entry) if name not in taken)

    def claim(self, entry: ServerEntry, lock: str, name: str) -> None:
        """Give an entry its name."""
        if own := self.find(entry):
            own["lock"], own["name"] = lock, name
        else:
            config, *path = place = _place(entry)
            self._by_place[place] = Claim(config=config, entry=path, lock=lock, name=name, wrapped=False)
            self.claims.append(self._by_place[place])

    def mark(self, entry: ServerEntry, *, wrapped: bool) -> None:
        """Note whether an entry ought to have the proxy, so that `status` can tell when it has been taken out."""
        if own := self.find(entry):
            own["wrapped"] = wrapped

    def save(self) -> None:
        """Write the claims, unless another process has changed them since they were read."""
        if self.claims:
            make_private_folder(home())
            self._file.write(json.dumps({"version": VERSION, "servers": self.claims}, indent=2) + "\n")


def _place(entry: ServerEntry) -> tuple[str, ...]:
    return os.path.realpath(entry.location.path), *map(str, entry.path)


def _candidates(entry: ServerEntry) -> Iterator[str]:
    plain = re.sub(r"[^\w.-]+", "-", entry.name)[:64].strip("-.") or "server"
    yield plain
    yield f"{plain}@{entry.client.key}"
    yield from (f"{plain}@{entry.client.key}-{number}" for number in itertools.count(2))
