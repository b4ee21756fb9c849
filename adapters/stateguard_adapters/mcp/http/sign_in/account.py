"""A person's sign-in to one server, and where it is kept. This module does not import the SDK, which takes a second."""

from __future__ import annotations

import json
import os
from enum import Enum, auto
from hashlib import sha256
from importlib import import_module
from typing import NamedTuple

from stateguard import Misuse, Unverifiable
from stateguard.adapter import home, parse_json, read_text, require_version, write_atomically

VERSION = 1
_FILE_NAME = "client.json"


class Account(NamedTuple):
    """The tokens for `url`, which serve no other URL."""

    url: str
    #: The `stateguard login` command for it, without any secret of the URL.
    login_command: str = "stateguard login"
    #: How long a handshake waits for a person at the browser. With None, no browser is opened.
    browser_seconds: float | None = None

    @property
    def folder(self) -> str:
        """Where the tokens are kept. It exists once a sign-in has been tried."""
        return home("sign-in", sha256(self.url.encode()).hexdigest()[:32])

    @property
    def is_known(self) -> bool:
        return os.path.isdir(self.folder)

    @property
    def has_worked(self) -> bool:
        """Whether a sign-in was completed, which shows that the server accepts us as a client."""
        return os.path.exists(os.path.join(self.folder, "completed"))

    def note_success(self) -> None:
        os.close(os.open(os.path.join(self.folder, "completed"), os.O_WRONLY | os.O_CREAT, 0o600))


class OwnClient(NamedTuple):
    """The OAuth client that a person has named for a server. With no field set, the SDK registers one by itself."""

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


class Need(Enum):
    """How much a request may trouble a person for its token."""

    #: Nobody waits for it, so it opens no browser.
    BACKGROUND = auto()
    #: It opens a browser, and fails at once.
    REQUEST = auto()
    #: It opens a browser, and waits for the sign-in.
    HANDSHAKE = auto()


class TokenRequest(NamedTuple):
    """A request to the server, as far as its token is concerned."""

    need: Need
    #: When it began, by the monotonic clock. Its client has been waiting since.
    started: float


class NoToken(Exception):
    """A request got no token. The text continues "the server ..."."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status

    @classmethod
    def run(cls, command: str, why: str, status: int = 401) -> NoToken:
        return cls(
            status, f"wants a sign-in (HTTP {status}): {why}. Run `{command}`, or give a token with --bearer-env"
        )


def require_sdk() -> None:
    """Raise `Unverifiable` if the installed SDK has no OAuth client that processes can share."""
    try:
        import_module("mcp.client.oauth")
    except ImportError:
        from importlib.metadata import version

        raise Unverifiable(
            f"signing in needs version 2.4.1 or later of the package mcp, and this environment has {version('mcp')}. "
            "Upgrade it, or install stateguard in an environment of its own"
        ) from None
