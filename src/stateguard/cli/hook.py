"""Guard a coding agent through its hooks. `stateguard hook install AGENT` sets that up, and `uninstall` undoes it.
`stateguard hook AGENT` is what the agent then runs around each tool call, with a JSON event as its input."""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse

#: The built-in agents once more, so that their hooks reach the watcher without importing them.
AGENTS = ("claude-code", "codex", "copilot", "cursor", "gemini", "opencode", "pi")
_ACTIONS = ("install", "uninstall")


def answer(argv: list[str]) -> int | None:
    """Answer an agent. None if the arguments are a person's, which need the parser."""
    approved = argv == ["claude-code", "--approved"]
    if not approved and (len(argv) != 1 or sys.stdin is None or sys.stdin.isatty() or not _is_agent(argv[0])):
        return None
    gc.disable()  # the process lives for a moment, and makes little garbage
    try:
        from stateguard_adapters.hooks import client

        request, data = " ".join(argv), sys.stdin.buffer.read()
        # The prefix may run inside the agent's sandbox, where no watcher should be started.
        if answered := client.ask(request, data, start=not approved):
            print(answered[1], end="", flush=True)
            print(answered[2], end="", flush=True, file=sys.stderr)
            os._exit(answered[0])  # to take the interpreter down in order would cost a tenth of the hook's time
        from stateguard_adapters.hooks import answer

        answer.set_deadline()
        return answer.answer(request, data)
    except BaseException as error:  # any status but 2 would let the call through
        print(_failure(error), file=sys.stderr)
        return 2
    finally:
        gc.freeze()  # or the collection at exit takes an eighth of the hook's time


def _failure(error: BaseException) -> object:
    """The refusal for a hook that has failed. Its wording is imported only then, and may be what is broken."""
    try:
        from stateguard.core.refusal import unverified
        from stateguard.core.wording import TELL_THE_USER
    except Exception:
        return f"stateguard's hook failed: {error!r}"
    return unverified("this call", f"its hook failed: {error!r}", advice=TELL_THE_USER)


def _is_agent(name: str) -> bool:
    if name in AGENTS:
        return True
    from stateguard_adapters.hooks import agents

    return name in agents.agent_names()


def _action(word: str) -> str:
    import argparse

    if word in _ACTIONS:
        return word
    if _is_agent(word):
        advice = f"the agent runs this command itself; to set that up, run `stateguard hook install {word}`"
    else:
        advice = f"expected install or uninstall and then one of {', '.join(AGENTS)}, not {word!r}"
    raise argparse.ArgumentTypeError(advice)


def configure(parser: argparse.ArgumentParser) -> None:
    from stateguard_adapters.hooks import agents

    parser.usage = "%(prog)s [install | uninstall] AGENT [--project | --settings FILE]"
    parser.add_argument("action", type=_action, choices=_ACTIONS, help="add the hook to the agent, or remove it")
    added = "or one that another package adds"
    parser.add_argument("agent", metavar="AGENT", choices=agents.agent_names(), help=f"{', '.join(AGENTS)}, {added}")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--project", action="store_true", help="edit the settings of the project in this folder, not your own"
    )
    where.add_argument("--settings", metavar="FILE", help="edit this settings file")


def run(args: argparse.Namespace) -> int:
    from stateguard.core.text import visible
    from stateguard_adapters.hooks import agents, client
    from stateguard_adapters.hooks.installing.settings import install, problem, settings_path, uninstall

    path = args.settings or settings_path(args.agent, project=args.project)
    if args.action == "install":
        changed = install(args.agent, path)
        print(f"{'Installed the hook' if changed else 'The hook is already'} in {visible(path)}.")
        kind, trouble = agents.agent_named(args.agent), problem(args.agent, path)
        ready = f"Restart {kind.title} to load it. {kind.next_step}".strip()
        print(f"Nothing is guarded yet: {visible(trouble)}." if trouble else ready)
    elif uninstall(args.agent, path):
        client.ask("stop")  # the next hook of any other agent starts the watcher again
        print(f"Removed the hook from {visible(path)}. Restart any session that is running.")
    else:
        print(f"There is no hook in {visible(path)}.")
    return 0
