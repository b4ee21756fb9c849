"""Wrap or unwrap one entry, local or remote."""

from __future__ import annotations

from collections.abc import Sequence

from stateguard_adapters.clients import local, remote
from stateguard_adapters.clients.entry import LeftAlone, ServerEntry
from stateguard_adapters.clients.proxy_call import ProxyCall, launcher_for


def require_wrappable(entry: ServerEntry, *, no_oauth: bool = False) -> None:
    """Raise `LeftAlone`, with the reason, for an entry that `wrap` must not touch."""
    if not entry.argv():
        remote.require_wrappable(entry, no_oauth=no_oauth)
    elif any(entry.data.get(key) for key in entry.client.url_keys):
        raise LeftAlone("it has both a command and a URL; remove one")
    else:
        local.require_wrappable(entry)


def wrap(entry: ServerEntry, options: Sequence[str]) -> None:
    """Put the proxy, with these options, in front of an entry that `require_wrappable` has accepted."""
    (local if entry.argv() else remote).wrap(entry, options)


def refresh(entry: ServerEntry, call: ProxyCall) -> None:
    """Repair a wrapped entry whose stateguard has moved or whose placeholders have. Its name and pins stay."""
    call.note()
    if not call.command:
        remote.refresh(entry, call)
    launcher = launcher_for(entry) if call.has_moved else call.launcher
    options = local.refreshed_options(entry.client, call) if call.command else call.options
    if options != call.options:
        entry.drop(len(call.head))
        entry.prepend(ProxyCall(launcher, options, call.command).head)
    elif launcher != call.launcher:
        entry.drop(len(call.launcher))
        entry.prepend(launcher)


def set_option(entry: ServerEntry, flag: str, value: str | None) -> None:
    """Give an option of a wrapped entry's proxy a value, or with None take it out. Other words keep their spelling."""
    call = ProxyCall.of(entry)
    if call is None or call.value(flag) == value:
        return
    first = len(call.launcher) + 1
    place = first
    for index, word in reversed(list(enumerate(call.options, first))):
        if word.partition("=")[0] == flag:
            place = index
            for _ in range(2 if word == flag else 1):
                entry.document.remove(entry.word_path(place))
    for word in () if value is None else (value, flag):
        entry.document.insert(entry.word_path(place), word)


def set_switch(entry: ServerEntry, flag: str, opposite: str) -> None:
    """Give a wrapped entry's proxy an option that takes no value, in place of its opposite."""
    if (call := ProxyCall.of(entry)) and flag not in call.options:
        place = len(call.launcher) + 1
        if opposite in call.options:
            place += call.options.index(opposite)
            entry.document.remove(entry.word_path(place))
        entry.document.insert(entry.word_path(place), flag)


def unwrap(entry: ServerEntry, call: ProxyCall) -> None:
    """Take the proxy out."""
    call.require_direct()
    (local if call.command else remote).unwrap(entry, call)
