"""Write docs/commands.md from the commands' own parsers: `make docs`."""

import argparse
import re
import textwrap

from stateguard.cli import COMMANDS
from stateguard.cli.dispatch import command_module
from tests.support.programs import ROOT

PAGE = ROOT / "docs/commands.md"
TEMPLATE = """\
# Commands

`make docs` writes this page from the commands themselves. `stateguard COMMAND --help` says more about each.

| `stateguard` | Does |
|---|---|
{commands}

The exit status is 0 if the state holds, 1 if it has changed, 2 for bad usage or input, and 3 if that cannot be told.
`run` returns its command's status, and 125 for a refusal of its own.

{notes}

## Options

An option that several commands share stands once, with the first of them.

| Commands | Option | Meaning |
|---|---|---|
{options}

## Environment variables

| Variable | Effect |
|---|---|
| `STATEGUARD_HOME` | The [state folder](formats.md). |
| `STATEGUARD_LATE_TOOLS_SECONDS` | How long first use waits for [late tools](pins.md#servers-whose-list-varies). |
| `STATEGUARD_PORTABLE=1` | Use none of the [features that only Linux has](platforms.md). |
| `STATEGUARD_WATCHER=0` | Start no [watcher](recovery.md#the-watcher) for a coding agent's hooks. |
"""


def parser_of(name):
    parser = argparse.ArgumentParser(prog=name, add_help=False)
    command_module(name).configure(parser)
    return parser


def row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def spelling(action):
    """An argument as it is typed, such as `-o, --output TICKET`."""
    value = action.metavar or ("{" + ",".join(action.choices) + "}" if action.choices else action.dest.upper())
    return " ".join(filter(None, [", ".join(action.option_strings), action.nargs != 0 and value]))


def usage(parser):
    if parser.usage:
        return parser.usage.removeprefix("stateguard ").replace("%(prog)s", parser.prog)
    forms = {"?": "[{}]", "*": "[{}...]", "+": "{}..."}
    places = [forms.get(a.nargs, "{}").format(spelling(a)) for a in parser._actions if not a.option_strings]
    return " ".join([parser.prog, "[options]", *places])


def meaning(action):
    text = re.sub(r"%\((\w+)\)\w", lambda field: format(getattr(action, field[1])), action.help)
    return " ".join(text.split()).replace("*", "\\*")


def reference():
    parsers = {name: parser_of(name) for name in COMMANDS}
    takers = {}
    for name, parser in parsers.items():
        for action in parser._actions:
            takers.setdefault((spelling(action), meaning(action)), []).append(f"`{name}`")
    notes = [f"- `{name}`: {parser.epilog}" for name, parser in parsers.items() if parser.epilog]
    return TEMPLATE.format(
        commands="\n".join(row(f"`{usage(parsers[name])}`", summary) for name, summary in COMMANDS.items()),
        notes="\n".join(textwrap.fill(note, 125, subsequent_indent="  ") for note in notes),
        options="\n".join(row(", ".join(names), f"`{typed}`", text) for (typed, text), names in takers.items()),
    )


if __name__ == "__main__":
    PAGE.write_text(reference())
