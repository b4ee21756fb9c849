"""Programs that run a file or another command, and the builtins that change the shell."""

from __future__ import annotations

import os

from stateguard_adapters.workspace.plans.plan import Access
from stateguard_adapters.workspace.shell.state import (
    INHERITED,
    Shell,
    Stream,
    Word,
    follows,
    split_options,
    text_of,
    values,
)

# For each: the options that take a value, and those that mean that no script file is run.
_INTERPRETERS = {
    "python": ("-c -m -W -X", "-c -m"),
    "pypy": ("-c -m -W -X", "-c -m"),
    "node": ("-e -p --eval --print -r --require --import --loader --env-file", "-e -p --eval --print -c --check"),
    "ruby": ("-e -I -r", "-e -c"),
    "perl": ("-e -E -I -M -m", "-e -E -c"),
    "php": ("-r -d -c -S", "-r -l -S"),
    "lua": ("-e -l", "-e"),
    "Rscript": ("-e", "-e"),
    "fish": ("-c", "-c -n"),
    **dict.fromkeys(("tsx", "ts-node", "deno", "bun", "julia", "pwsh", "java", "tclsh", "expect"), ("-e", "-e")),
}
# For each: the options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "env": ("-u --unset -C --chdir -S", 0),
    "sudo": ("-u --user -g --group -h -p -C -D --chdir", 0),
    "doas": ("-u", 0),
    "timeout": ("-s --signal -k --kill-after", 1),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "time": ("-f -o --format --output", 0),
    "exec": ("-a", 0),
    "flock": ("-w --timeout -E", 1),
    "taskset": ("", 1),
    "watch": ("-n --interval", 0),
    "npx": ("-p --package", 0),
    "uvx": ("--from --with -p --python", 0),
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "caffeinate", "bunx"), ("", 0)),
}
_RUN_VALUED = "--with -w -p --python --project --directory --extra --group --package --env-file -n --name --spec"
_SHELLS = ("ash", "bash", "dash", "ksh", "sh", "zsh")
_FORMATTERS = "autoflake autopep8 biome black clang-format gofmt goimports isort pre-commit prettier rustfmt shfmt yapf"
_TIDYING = ("fmt", "format", "fix")
_SUBCOMMANDS = {
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "pipx", "conda", "pixi"), "run"),
    **dict.fromkeys(("bundle", "npm", "pnpm", "yarn"), "exec"),
}


def follow_other(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    """Follow a program that may change any file. Of some it is known which script they run."""
    if (language := program.rstrip("0123456789.").replace("nodejs", "node")) in _INTERPRETERS:
        _interpreter(shell, language, arguments, stdin)
    elif program in ("source", "."):
        _run_file(shell, arguments[:1] or [None], stdin)
    elif program == "go" and arguments[:1] == ["run"]:
        _run_file(shell, [word for word in arguments if word and word.endswith(".go")] or [None], [])
    elif program in ("stateguard", "stateguard-runtime"):
        shell.plan.own_commands.append([word or "" for word in arguments])
    shell.plan.tidies |= _tidies(program, arguments)
    shell.take(arguments)
    return shell.unknown()


def runs_commands(program: str) -> bool:
    """Whether a program is one of those that are followed into what they run."""
    return program in (*_SHELLS, *_WRAPPERS, *_SUBCOMMANDS, "gmake", "make")


@follows("getopts", "mapfile", "read", "readarray", "shift")
def _read(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    """These give variables and arguments values that are not known."""
    shell.variables = {name: value for name, value in shell.variables.items() if name not in arguments}
    shell.arguments = [None]
    return []


@follows("wait")
def _wait(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    shell.plan.background &= bool(arguments)
    return []


@follows("eval")
def _eval(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    source = text_of([piece for word in arguments for piece in (word, " ")])
    return shell.unknown() if source is None else shell.script(source, stdin)


@follows("cd", "popd", "pushd")
def _change_folder(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    operands = split_options(arguments)[1]
    if program == "popd":
        shell.folder = shell.earlier_folders.pop() if shell.earlier_folders and not arguments else None
        return [None]
    word = operands[0] if operands else shell.variables.get("HOME") if program == "cd" else None
    path = shell.variables.get("OLDPWD") if word == "-" else shell.path(word)
    if program == "pushd":
        shell.earlier_folders.append(shell.folder)
    shell.variables.pop("OLDPWD", None)
    if shell.folder:
        shell.variables["OLDPWD"] = shell.folder
    may_be_made = shell.plan.opaque or any(access.to for access in shell.plan.accesses)
    if path and not shell.is_folder(path) and not may_be_made:
        shell.failed_cd = shell.failed_cd or shell.folder
    shell.folder = path and os.path.normpath(path)
    shell.plan.folders += [shell.folder] if shell.folder else []
    return [None] if program == "pushd" or word == "-" else []


def _run_file(shell: Shell, words: list[Word], stdin: Stream) -> None:
    """Note that files are run as scripts. With none, it is those that are piped in."""
    if not words or words[0] in ("-", "/dev/stdin"):
        words = [piece.path for piece in stdin if isinstance(piece, Access)]
    for word in words:
        shell.access(word, "use")


@follows(*_SHELLS)
def _shell(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    while arguments and arguments[0] in ("+e", "+u", "+x"):
        arguments = arguments[1:]
    options, operands = split_options(arguments, "-o -O --rcfile --init-file", leading=True)
    if "-n" in options:  # only checks the syntax
        return [None]
    if "-c" in options:
        source, given = operands[0] if operands else None, operands[2:]
    elif operands and operands[0] != "-" and "-s" not in options:
        _run_file(shell, operands[:1], stdin)
        return follow_other(shell, program, arguments, stdin)
    else:
        _run_file(shell, [], stdin)
        source, given, stdin = text_of(stdin), [None], []
    if source is None:
        return shell.unknown()
    inner = shell.fork()
    # Which of the other variables were exported is not known.
    inner.variables = {name: value for name, value in shell.variables.items() if name in INHERITED}
    inner.functions, inner.arguments = {}, given
    return inner.script(source, stdin)


@follows(*_WRAPPERS)
def _wrapper(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    valued, skipped = _WRAPPERS[program]
    options, command = split_options(arguments, valued, leading=True)
    if program == "command" and values(options, "-v -V"):
        return [None]
    folders = values(options, {"env": "-C --chdir", "sudo": "-D --chdir"}.get(program, ""))
    inner = shell if program in ("command", "builtin", "time") else shell.inside(folders)
    if program == "env" and "-S" in options:
        return shell.unknown()
    command = command[skipped:]
    while command and command[0] and (command[0] == "-" or "=" in command[0]):
        command = command[1:]
    return (inner.detach() if program == "setsid" else inner).run(command, stdin)


@follows(*_SUBCOMMANDS)
def _project_runner(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    """These run a command in a project's environment, which they may bring up to date first."""
    if arguments[:1] != [_SUBCOMMANDS[program]]:
        return follow_other(shell, program, arguments, stdin)
    options, command = split_options(arguments[1:], _RUN_VALUED, leading=True)
    if "-m" in options or (command and (command[0] or "").endswith(".py")):
        command = ["python", *(["-m"] if "-m" in options else []), *command]
    output = shell.inside(values(options, "--directory")).run(command, stdin)
    return output if shell.plan.checks and not shell.plan.opaque else output + shell.unknown()


def _interpreter(shell: Shell, language: str, arguments: list[Word], stdin: Stream) -> None:
    valued, inline = _INTERPRETERS[language]
    if language in ("deno", "bun") and arguments[:1] == ["run"]:
        arguments = arguments[1:]
    if language in ("perl", "ruby"):  # a backup suffix is part of the option: -pi.bak
        arguments = [w.partition(".")[0] if w and w[0] == "-" and "i." in w[:6] else w for w in arguments]
    if language in ("python", "pypy") and "-m" in arguments:
        position = arguments.index("-m")
        if not split_options(arguments[:position], valued)[1]:
            _module(shell, arguments[position + 1 :])
            return
    options, operands = split_options(arguments, valued, leading=True)
    if not values(options, inline):
        _run_file(shell, operands[:1], stdin)
        operands = operands[1:]
    if language in ("perl", "ruby") and "-i" in options:
        for word in operands:
            shell.access(word, "update")


def _module(shell: Shell, arguments: list[Word]) -> None:
    """Follow `python -m`."""
    if not arguments or not (name := arguments[0]):
        return
    if name == "stateguard":
        shell.run(arguments, [])
    for file in (name.replace(".", "/") + ".py", name.replace(".", "/") + "/__main__.py"):
        if (path := shell.path(file)) and os.path.isfile(path):
            shell.access(path, "use")


@follows("gmake", "make")
def _make(shell: Shell, program: str, arguments: list[Word], stdin: Stream) -> Stream:
    options, targets = split_options(arguments, "-C --directory -f --file --makefile -I -o -W")
    inner = shell.inside(values(options, "-C --directory"))
    usual = [path for path in map(inner.path, ("GNUmakefile", "makefile", "Makefile")) if path and os.path.isfile(path)]
    for file in values(options, "-f --file --makefile") or usual[:1]:
        inner.access(file, "use")
    if targets not in (["test"], ["tests"]):
        return follow_other(shell, program, arguments, stdin)
    shell.plan.checks = True
    return [None]


def _tidies(program: str, arguments: list[Word]) -> bool:
    """Whether a command tidies files, as `python -m black`, `cargo fmt`, `npm run lint:fix` and `eslint --fix` do."""
    words = [os.path.basename(word).removesuffix(".cjs") for word in (program, *arguments[:2]) if word]
    is_named = any(word in _FORMATTERS.split() or word.rpartition(":")[2] in _TIDYING for word in words)
    return is_named or "--fix" in arguments
