"""The files that an agent knows. Every hook needs these, so they stand apart from the rest of recovery."""

from __future__ import annotations

import os

from stateguard.tools import ToolGuard
from stateguard_adapters.fs import File


def known_files(guard: ToolGuard) -> dict[str, None]:
    """The real paths of the files in the guard's ledger."""
    uris = [uri for uri in guard.shown() if uri.startswith("file://")]
    return dict.fromkeys(uri[7:] if "%" not in uri and os.sep == "/" else File.from_uri(uri).path for uri in uris)
