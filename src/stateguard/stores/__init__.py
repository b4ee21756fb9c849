"""Stores hold ledgers, unspent tickets and kept content, and hand out locks."""

from __future__ import annotations

import os

from stateguard.core.errors import Misuse
from stateguard.core.system.home import home
from stateguard.stores.interface import Store as Store


def default_store_url() -> str:
    """The SQLite store in the state folder, which commands and integrations share."""
    return "sqlite:///" + home("state.db")


def open_store(where: str | os.PathLike[str] | Store | None) -> Store:
    """Open `memory:`, `sqlite:///PATH` or `postgresql://...`. A path object means SQLite."""
    if isinstance(where, Store):
        return where
    where = "memory:" if where is None else where
    url = "sqlite:///" + os.fspath(where) if isinstance(where, os.PathLike) else str(where)
    store = _new_store(url)
    store.url = url
    return store


def _new_store(url: str) -> Store:
    if url in ("memory", "memory:", "memory://"):
        from stateguard.stores.memory import MemoryStore

        return MemoryStore()
    if url.startswith("sqlite:///") and (path := url.removeprefix("sqlite:///")) not in ("", ":memory:"):
        from stateguard.stores.sqlite import SqliteStore

        return SqliteStore(path)
    if url.startswith(("postgresql://", "postgres://")):
        from stateguard.stores.postgres import PostgresStore

        return PostgresStore(url)
    # The URL is not repeated: it may hold a password.
    raise Misuse("a store is 'memory:', 'sqlite:///relative.db', 'sqlite:////absolute.db' or 'postgresql://...'")
