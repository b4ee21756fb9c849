"""Programs that print files or texts. Which lines really came out is checked against the output afterwards."""

from __future__ import annotations

import re

from stateguard_adapters.workspace.plans.plan import Access, Cut
from stateguard_adapters.workspace.shell.state import Shell, Stream, Word, follows, split_options, text_of, values
from stateguard_adapters.workspace.shell.words import c_escapes

_VALUED = {"nl": "-b -d -f -h -i -l -n -s -v -w", "bat": "-l -r -H --language --line-range --style --theme"}


@follows("bat", "batcat", "cat", "less", "more", "nl")
def _cat(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    options, files = split_options(arguments, _VALUED.get(program.replace("batcat", "bat"), ""))
    lines = shell.open(files, stdin)
    return lines if program == "cat" and not options else _cut(lines, [(None, None)])


def _cut(stream: Stream, cuts: list[Cut]) -> Stream:
    """The output of a program that prints these slices of its input, perhaps with something added."""
    reads = [piece for piece in stream if isinstance(piece, Access)]
    return [
        *(Access(read.path, "read", cuts=[*read.cuts, cut], late=read.late) for cut in cuts for read in reads),
        None,
    ]


def _number(word: Word) -> int | None:
    digits = (word or "").lstrip("+-")
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 18 else None


@follows("head", "tail")
def _head_or_tail(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    if arguments and (first := arguments[0]) and first[0] == "-" and first[1:].isdigit():
        arguments = ["-n", first[1:], *arguments[1:]]
    options, files = split_options(arguments, "-n --lines -c --bytes -s --pid")
    given = ["10", *values(options, "-n --lines")][-1] or ""
    count = _number(given)
    cut: Cut
    if count is None or values(options, "-c --bytes"):
        cut = (None, None)
    elif program == "head":
        cut = (0, -count or None) if given.startswith("-") else (0, count)
    elif given.startswith("+"):
        cut = (max(count - 1, 0), None)
    else:
        cut = (-count, None) if count else (0, 0)
    return _cut(shell.open(files, stdin), [cut])


@follows("sed", "gsed")
def _sed(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    # A backup suffix is part of the option, and on macOS an empty one is an argument of its own.
    spelled = ["-i" if word and word.startswith("-i") else word for word in arguments if word != ""]
    options, files = split_options(spelled, "-e --expression -f --file -l")
    scripts, script_files = values(options, "-e --expression"), values(options, "-f --file")
    if not scripts and not script_files:
        scripts, files = (arguments[:1], files) if arguments[:1] == [""] else (files[:1], files[1:])
    for file in script_files:
        shell.access(file, "use")
    if values(options, "-i --in-place"):
        for file in files:
            shell.access(file, "update")
        return []
    script = None if script_files else text_of([piece for script in scripts for piece in (script, ";")])
    quiet = bool(values(options, "-n --quiet --silent"))
    cuts = [] if script is None else _sed_cuts(script, quiet=quiet)
    # Lines that are picked by a pattern clear no change, but are a first look at the file.
    return _cut(shell.open(files, stdin), cuts or ([(0, 0)] if quiet else []))


def _sed_cuts(script: str, *, quiet: bool) -> list[Cut]:
    """The lines that a script prints by number, as `1,40p` and `20q` do."""
    commands = [command for command in "".join(script.split()).split(";") if command]
    if not quiet:
        count = _number(commands[0][:-1]) if len(commands) == 1 and commands[0].endswith("q") else None
        return [(0, count)] if count or not commands else []
    cuts: list[Cut] = []
    for command in commands:
        first, comma, last = command[:-1].partition(",")
        start, end = _number(first), _number(last) if comma else _number(first)
        if command in ("p", "$p"):
            cuts.append((-1 if first else 0, None))
        elif command.endswith("p") and start and (end is not None or last == "$"):
            cuts.append((start - 1, None if end is None else start + end if last[:1] == "+" else max(start, end)))
    return cuts


@follows("awk", "gawk", "mawk")
def _awk(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    options, operands = split_options(arguments, "-F -v -f -i", leading=True)
    for file in values(options, "-f"):
        shell.access(file, "use")
    script, files = (None, operands) if "-f" in options or not operands else (operands[0], operands[1:])
    if "inplace" in values(options, "-i"):
        for file in files:
            shell.access(file, "update")
        return []
    lines = shell.open(files, stdin)
    condition, _, action = "".join((script or "?").split()).partition("{")
    ends = re.fullmatch(r"1?|NR(?:>=|==)(\d{1,9})(?:&&NR<=|,NR==)(\d{1,9})|NR<=(\d{1,9})", condition)
    if not ends or not (action in ("", "print}") or "$0" in action) or set(">|(") & set(action):
        return shell.unknown()
    return _cut(lines, [(max((_number(ends[1]) or 1) - 1, 0), _number(ends[2] or ends[3]))])


@follows("echo")
def _echo(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    flags = ""
    while arguments and arguments[0] in ("-n", "-e", "-ne", "-en"):
        flags, arguments = f"{flags}{arguments[0]}", arguments[1:]
    line = text_of([piece for word in arguments for piece in (" ", word)][1:])
    return [c_escapes(line) if line and "e" in flags else line, "" if "n" in flags else "\n"]


@follows("pwd")
def _pwd(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    return [shell.folder, "\n"]


@follows("printf")
def _printf(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    if arguments[:1] == ["-v"]:
        shell.variables.clear()
    template = c_escapes(arguments[0]) if arguments and arguments[0] else None
    if template is None or template.startswith("-") or "%" in template.replace("%s", ""):
        return [None]
    *leads, end = template.split("%s")
    rest = arguments[1:]
    output: Stream = []
    while True:
        for lead in leads:
            output += [lead, rest.pop(0) if rest else ""]
        output.append(end)
        if not (rest and leads):
            return output
