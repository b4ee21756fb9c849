"""What the model and the person are told. A note names files, and shows content only of those that were read."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from stateguard.adapter import visible
from stateguard_adapters.workspace.copies import LARGEST
from stateguard_adapters.workspace.losses import Former

_MOST_NAMED = 10


def shell_word(text: str) -> str:
    """A text as one word of a command. What a terminal would act on, or not show, is spelled in escapes."""
    if visible(text) == text and "\t" not in text:
        import shlex

        return shlex.quote(text)
    plain = range(0x20, 0x7F)
    return "$'" + "".join(chr(b) if b in plain and b not in b"'\\`" else f"\\x{b:02x}" for b in os.fsencode(text)) + "'"


def why_no_copy(size: int, keep_content: bool) -> str:
    """For a lost version of which there is no copy."""
    if not keep_content:
        return "keep_content is off"
    return f"it was too large to keep, at over {LARGEST >> 20} MiB" if size > LARGEST else "it could not be kept"


def loss(tool: str, versions: Sequence[Former]) -> list[str]:
    """For the model, and for the person."""
    lines = [f"  {visible(version.path)}{_remark(version)}" for version in versions[:_MOST_NAMED]]
    if len(versions) > _MOST_NAMED:
        lines.append(f"  and {len(versions) - _MOST_NAMED} more, which `stateguard restore --list` shows")
    paths = [version.path for version in versions if version.copy and version.id]
    if len(paths) > _MOST_NAMED:
        paths = [os.path.commonpath(paths)]
    command = f"`stateguard restore {' '.join(map(shell_word, paths))}`"
    files = "\n".join(lines)
    model = f"stateguard note: {visible(tool)} destroyed someone else's work, which you had not seen, in:\n{files}\n"
    person = f"stateguard: the agent's {visible(tool)} call destroyed work that the agent had not seen, in:\n{files}"
    if not paths:
        return [model + "Tell the user now.", person]
    order = f"A copy is kept. Tell the user now: they can bring it back with {command}. You may not run that yourself."
    return [model + order, f"{person}\nTo bring it back, run {command}. With --merge, the agent's change stays too."]


def _remark(version: Former) -> str:
    if not version.copy:
        return f" (there is no copy: {version.reason})"
    return "" if version.id else f" (the copy is {visible(version.copy)})"


def unkept(reasons: Mapping[str, str]) -> list[str]:
    """For the model, and for the person."""
    lines = [visible(f"  {path}: {reason}") for path, reason in sorted(reasons.items())[:_MOST_NAMED]]
    if len(reasons) > _MOST_NAMED:
        lines.append(f"  and {len(reasons) - _MOST_NAMED} more")
    text = "no copy could be kept of this uncommitted work, so it cannot be restored if it is destroyed:\n"
    return [f"{opening}: {text}" + "\n".join(lines) for opening in ("stateguard note", "stateguard")]
