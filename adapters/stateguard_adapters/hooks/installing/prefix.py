"""The script that `CLAUDE_CODE_SHELL_PREFIX` names. Claude Code also starts hooks and MCP servers through it."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from stateguard import Misuse
from stateguard.adapter import read_text, require_version

VERSION = 1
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


def script(command: Sequence[str], chained: str | None, replaced: str | None) -> str:
    """`chained` is the person's own prefix, which runs next. `replaced` is the setting to put back on removal."""
    run = _RUN
    if chained:
        program, dash, options = chained.rpartition(" -")  # as Claude Code splits it
        run = f'exec {shlex.quote(program)}{dash}{options} "$1"' if dash else f'exec {shlex.quote(chained)} "$1"'
    mark = _MARK + json.dumps({"version": VERSION, "chained": chained, "replaced": replaced})
    parts = {"program": shlex.quote(command[0]), "quick": shlex.join([sys.executable, "-P", "-c", _QUICK])}
    hook = shlex.quote(shlex.join([*command, "hook", "claude-code"]))
    return _SCRIPT.format(mark=mark, run=run, shortcut="" if chained else _SHORTCUT.format(hook=hook, **parts), **parts)


def remembered(path: str) -> dict[str, Any]:
    """What an installed script says of the prefix that was there before it."""
    for line in read_text(path, "shell prefix").splitlines():
        if line.startswith(_MARK):
            try:
                data: dict[str, Any] = json.loads(line.removeprefix(_MARK))
            except ValueError:
                break
            require_version(data, VERSION, path)
            return data
    raise Misuse(f"{path} was not written by stateguard, or is damaged; delete it and try again")
