"""Install the script that `CLAUDE_CODE_SHELL_PREFIX` names, through which Claude Code starts each approved command.

Claude Code also starts hooks and MCP servers through it, so it must be quick and pass those on.
"""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from stateguard import Misuse
from stateguard.adapter import read_text
from stateguard_adapters.clients.config_file import ConfigFile
from stateguard_adapters.clients.editing.document import dotted
from stateguard_adapters.clients.editing.json_document import JsonDocument
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow.protection import PREFIX_NAME
from stateguard_adapters.hooks.installing import records
from stateguard_adapters.hooks.installing.command import is_gone, launcher

#: Where the settings name the script.
KEY = ("env", "CLAUDE_CODE_SHELL_PREFIX")
_MARK = "# stateguard: "
_SCRIPT = """\
#!/bin/sh
# Verifies a Claude Code command again after its approval. `stateguard hook uninstall claude-code` removes it.
{mark}
{shortcut}# A command that relies on nothing has left no note, and is spared the start of Python.
may_be_noted() {{
    set -- "${{STATEGUARD_HOME:-${{XDG_STATE_HOME:-$HOME/.local/state}}/stateguard}}/approvals"
    set -- "$1" "$1"/*
    [ ! -d "$1" ] || [ -e "$2" ]
}}
case $1 in *"eval "*)
    # If stateguard is gone, so are its hooks, and the shell must go on working.
    if [ -n "$CLAUDE_CODE_SESSION_ID" ] && [ -x {program} ] && may_be_noted; then
        printf %s "$1" | {quick} hook claude-code --approved ||
            case $? in 126 | 127) ;; *) exit 2 ;; esac
    fi
esac
{run}
"""
#: The same program as the installed command, without a shell before it and the imports of pip's launcher.
_QUICK = "import sys; from stateguard.cli import main; sys.exit(main())"
_SHORTCUT = 'if [ "$1" = {hook} ] && [ -x {program} ]; then exec {quick} hook claude-code; fi\n'
_RUN = """\
case $1 in
    *snapshot-zsh-*) case $SHELL in */zsh) exec "$SHELL" -c "$1" ;; *) exec zsh -c "$1" ;; esac ;;
    *) case $SHELL in */bash) exec "$SHELL" -c "$1" ;; *) exec bash -c "$1" ;; esac ;;
esac"""


def install(kind: type[Event], document: JsonDocument, settings: str) -> None:
    """Write the script and name it in the settings. It lies beside them, as the state folder may be cleared."""
    path = os.path.join(os.path.dirname(settings), PREFIX_NAME)
    if " -" in path:
        raise Misuse(f"Claude Code would take part of {path} for an option; install into your user settings instead")
    present = document.get(KEY)
    if present is not None and not isinstance(present, str):
        raise Misuse(f"{settings}: {dotted(KEY)} should be a text")
    # This setting hides the one in the user's settings, and the variable, so those go on working through ours.
    chained, replaced = present if present is not None else _user_prefix(kind) or os.environ.get(KEY[1]), present
    if earlier := _own(chained):
        inherited = _remembered(earlier)
        chained, replaced = inherited.get("chained"), inherited.get("replaced") if present else None
    ConfigFile(path).write(_script(launcher(), chained, replaced))
    os.chmod(path, 0o755)
    if present != path:
        document.set(KEY, path)


def take_out(document: JsonDocument) -> str | None:
    """Put the setting back as it was before, and return the path of the script that it named, if that is ours."""
    if not (script := _own(document.get(KEY))):
        return None
    if (replaced := _remembered(script).get("replaced")) is None:
        document.remove(KEY)
    else:
        document.set(KEY, replaced)
    return script


def delete(kind: type[Event], script: str) -> None:
    """Delete the script, unless other settings beside it use it too, as after `--project` in the home folder."""
    for name in map(os.path.basename, (kind.user_settings, kind.project_settings)):
        with contextlib.suppress(OSError), open(os.path.join(os.path.dirname(script), name), "rb") as stream:
            if PREFIX_NAME.encode() in stream.read():
                return
    if os.path.isfile(script) and not os.path.islink(script):
        os.unlink(script)


def is_missing(document: JsonDocument) -> bool:
    """Whether the settings lack the script, or name one that is gone."""
    return is_gone(_own(document.get(KEY)) or "")


def _script(command: Sequence[str], chained: str | None, replaced: str | None) -> str:
    """Write the script's text. `chained` is the person's own prefix, and `replaced` the setting to put back."""
    run = _RUN
    if chained:
        program, dash, options = chained.rpartition(" -")  # as Claude Code splits it
        run = f'exec {shlex.quote(program)}{dash}{options} "$1"' if dash else f'exec {shlex.quote(chained)} "$1"'
    mark = _MARK + json.dumps({"version": records.VERSION, "chained": chained, "replaced": replaced})
    parts = {"program": shlex.quote(command[0]), "quick": shlex.join([sys.executable, "-P", "-c", _QUICK])}
    hook = shlex.quote(shlex.join([*command, "hook", "claude-code"]))
    return _SCRIPT.format(mark=mark, run=run, shortcut="" if chained else _SHORTCUT.format(hook=hook, **parts), **parts)


def _remembered(path: str) -> dict[str, Any]:
    """What an installed script says of the prefix that was there before it."""
    if not os.path.exists(path):
        return {}
    if (record := records.in_comment(read_text(path, "shell prefix"), _MARK, path)) is None:
        raise Misuse(f"{path} was not written by stateguard, or is damaged; delete it and try again")
    return record


def _own(value: object) -> str | None:
    """The path of our script, if that is what a setting's value is."""
    return value if isinstance(value, str) and os.path.basename(value) == PREFIX_NAME else None


def _user_prefix(kind: type[Event]) -> str | None:
    config = ConfigFile(kind.place(kind.user_settings))
    value = JsonDocument(config.text, config.path).get(KEY)
    return value if isinstance(value, str) else None
