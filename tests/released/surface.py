"""Print, as JSON, the public names, arguments and flags of whichever stateguard is importable.

The argument is JSON that gives the names of each module.
"""

import argparse
import contextlib
import importlib
import inspect
import json
import re
import sys

from stateguard.cli import COMMANDS, main


def signature(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    named = [{"name": p.name, "kind": p.kind.name, "default": default(p.default)} for p in parameters]
    keywords = [name for parameter in parameters for name in unpacked(function, parameter)]
    return named + [{"name": name, "kind": "KEYWORD_ONLY", "default": "not stated"} for name in keywords]


def unpacked(function, parameter):
    """The keywords that `**options: Unpack[Options]` stands for."""
    found = re.fullmatch(r"Unpack\[(\w+)\]", str(parameter.annotation))
    return getattr(inspect.getmodule(function), found[1]).__annotations__ if found else ()


def default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, str | int | float | tuple | None) else "an object"


def is_ours(kind):
    return kind.__module__.startswith("stateguard")


def names(modules):
    for module, listed in modules.items():
        for name in listed.split():
            thing, path = getattr(importlib.import_module(module), name), f"{module}.{name}"
            yield path, {"signature": signature(thing)}
            if inspect.isclass(thing):
                yield path + " (class)", {"abstract": sorted(getattr(thing, "__abstractmethods__", ()))}
                # A member is still there if the class now inherits it from another package's.
                yield from ((f"{path}.{member}", {"signature": None}) for member in dir(thing) if member[0] != "_")
                for base in filter(is_ours, thing.__mro__):
                    for member in [*vars(base), *vars(base).get("__annotations__", ())]:
                        if not member.startswith("_") or member in ("__enter__", "__aenter__", "__getitem__"):
                            yield f"{path}.{member}", {"signature": signature(getattr(thing, member, None))}


class Parser(Exception):
    pass


def flags():
    def stop(parser, *_):
        raise Parser(parser)

    argparse.ArgumentParser.parse_args = stop
    for command in COMMANDS:
        try:
            with contextlib.redirect_stdout(None):
                main([command, "--help"])
        except Parser as stopped:
            places = iter(range(99))
            for action in stopped.args[0]._actions:
                for flag in action.option_strings or [f"argument {next(places)}"]:
                    about = {"nargs": action.nargs, "required": action.required, "default": default(action.default)}
                    yield f"stateguard {command} {flag}", {**about, "choices": action.choices and list(action.choices)}


print(json.dumps({"names": dict(names(json.loads(sys.argv[1]))), "flags": dict(flags())}))
