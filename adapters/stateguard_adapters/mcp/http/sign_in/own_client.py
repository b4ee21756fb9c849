"""The OAuth client that a person has named for a server, kept for every later sign-in to it."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from stateguard import Misuse
from stateguard.adapter import parse_json, read_text, require_version, write_atomically
from stateguard_adapters.mcp.http.sign_in.account import Account

VERSION = 1
_FILE_NAME = "client.json"


class OwnClient(NamedTuple):
    """With no field set, the SDK registers a client by itself."""

    id: str | None = None
    secret: str | None = None
    #: The authorization server that knows `id`. The secret goes to no other.
    issuer: str | None = None
    metadata_url: str | None = None
    redirect_uri: str | None = None


def remembered_client(account: Account) -> OwnClient:
    """The client of the last sign-in that worked."""
    if not os.path.exists(path := os.path.join(account.folder, _FILE_NAME)):
        return OwnClient()
    source = f"OAuth client {path} (`stateguard logout` removes it)"
    data = parse_json(read_text(path, "OAuth client"), source)
    require_version(data, VERSION, source)
    fields = [data.get(name) for name in OwnClient._fields]
    if not all(isinstance(field, str | None) for field in fields):
        raise Misuse(f"{source}: its fields must be strings")
    return OwnClient(*fields)


def remember_client(account: Account, client: OwnClient) -> None:
    """Write it in one step, for its owner alone."""
    data = json.dumps({"version": VERSION, **client._asdict()})
    write_atomically(os.path.join(account.folder, _FILE_NAME), data.encode())
