"""Where stateguard keeps its own files. A hook that only asks the watcher imports this, so it imports little."""

from __future__ import annotations

import os
import sys

from stateguard.core.errors import Misuse

_normal: dict[str, str] = {}


def home(*parts: str) -> str:
    """A path inside the state folder: `STATEGUARD_HOME`, or the platform's usual place. Creates nothing."""
    setting = os.environ.get("STATEGUARD_HOME") or _usual_place()
    if (folder := _normal.get(setting)) is None:
        folder = os.path.abspath(os.path.expanduser(setting))
        if os.path.isabs(setting):  # it cannot move with the working folder, and each guarded call asks several times
            _normal[setting] = folder
    return os.path.join(folder, *parts)


def _usual_place() -> str:
    if sys.platform == "linux":  # as platformdirs has it, without the cost of importing it
        base = os.environ.get("XDG_STATE_HOME", "")
        return f"{base if os.path.isabs(base) else os.path.expanduser('~/.local/state')}/stateguard"
    import platformdirs

    return platformdirs.user_state_dir("stateguard", appauthor=False)


def project_file(name: str, folder: str | None = None) -> str:
    """The lockfile or rules file in the working folder if it is there, or else in the state folder."""
    local = os.path.abspath(os.path.join(folder or "", name))
    return local if os.path.lexists(local) else home(name)


def make_private_folder(path: str) -> str:
    """Create a folder and its missing parents, each for this user alone."""
    if not os.path.isdir(path):
        if (parent := os.path.dirname(path)) not in ("", path) and not os.path.lexists(parent):
            make_private_folder(parent)
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def read_text(path: str | os.PathLike[str], what: str) -> str:
    """Read a file that a person may have saved. `what` names it in errors, as in "rules file"."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise Misuse(f"{what} {path}: not a regular file")
        with open(path, "rb") as stream:
            data = stream.read()
    except OSError as error:
        raise Misuse(f"{what} {path}: {error.strerror}") from error
    return decode_text(data, f"{what} {path}")


def decode_text(data: bytes, source: str) -> str:
    """Decode as `json.loads` would, which covers PowerShell's UTF-16. An unresolved merge is named as such."""
    from json import detect_encoding

    try:
        text = data.decode(detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Misuse(f"{source}: line {line} is not valid UTF-8; save the file as UTF-8") from None
    if (marker := ("\n" + text).find("\n<<<<<<< ")) >= 0:
        line = text.count("\n", 0, marker) + 1
        raise Misuse(f"{source}: unresolved merge conflict at line {line}")
    return text
