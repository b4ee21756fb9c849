"""Wrap and unwrap a server that the client starts. Its `cwd` and `env` stay, and reach it through the proxy."""

from __future__ import annotations

import os
from collections.abc import Sequence

from stateguard_adapters.clients.catalog import Client
from stateguard_adapters.clients.entry import LeftAlone, ServerEntry
from stateguard_adapters.clients.proxy_call import ProxyCall, launcher_for, restore_option
from stateguard_adapters.mcp.pins.launch import fits

_UNPINNED = "--unpinned-arg"


def require_wrappable(entry: ServerEntry) -> None:
    """Raise `LeftAlone` if the server would stop working behind the proxy."""
    data, (program, *arguments) = entry.data, entry.argv()
    if data.get("sandboxEnabled") is True:
        raise LeftAlone("it runs in the client's sandbox, where the proxy could not keep its state")
    if data.get("remote") is True or data.get("experimental_environment") == "remote":
        raise LeftAlone("it runs on another machine, where this stateguard is not installed")
    literal = "_".join(entry.client.literal_parts(program))
    first, _, rest = literal.partition(" ")
    is_path = os.path.exists(program) or "/" in first or "\\" in first
    has_arguments = os.path.isfile(first) or (" -" in literal and not arguments)
    if rest and (not is_path or (has_arguments and not os.path.exists(program))):
        raise LeftAlone("its command holds spaces, which only some clients split; move the arguments to args")


def wrap(entry: ServerEntry, options: Sequence[str]) -> None:
    """Put the proxy before the command."""
    argv = entry.argv()
    note = {"no-args": ""} if entry.document.get(entry.args_path) is None else {}
    options = [*options, *restore_option(note), *_flags(_exemptions(entry.client, argv))]
    entry.prepend(ProxyCall(launcher_for(entry), options, argv).head)


def unwrap(entry: ServerEntry, call: ProxyCall) -> None:
    """Take the proxy away, and keep the command as it is now."""
    note = call.note()
    entry.drop(len(call.head))
    if "no-args" in note:
        entry.remove_if_empty(entry.args_path)


def refreshed_options(client: Client, call: ProxyCall) -> list[str]:
    """The options, with exemptions that fit the command after an edit. One that the user added stays if it fits."""
    old, wanted = call.values(_UNPINNED), _exemptions(client, call.command)
    filled = {value.partition("=")[0] for value in wanted}
    wanted += [value for value in old if value.partition("=")[0] not in filled and _still_applies(value, call.command)]
    return call.options if set(wanted) == set(old) else [*call.without(_UNPINNED), *_flags(wanted)]


def _exemptions(client: Client, argv: Sequence[str]) -> list[str]:
    """What the client fills in differs from one start to the next. The text around it stays pinned."""
    parts = map(client.literal_parts, argv)
    return [f"{index}={'*'.join(literal)}" for index, literal in enumerate(parts) if len(literal) > 1]


def _still_applies(exemption: str, argv: Sequence[str]) -> bool:
    index, _, pattern = exemption.partition("=")
    if pattern and not pattern.strip("*"):  # written for a placeholder, and it would fit whatever has moved in
        return False
    words = {str(number): word for number, word in enumerate(argv)}
    return index in words and fits(words[index], pattern or "*")


def _flags(exemptions: Sequence[str]) -> list[str]:
    return [word for value in exemptions for word in (_UNPINNED, value)]
