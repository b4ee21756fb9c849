"""Stop, and say why, when a framework is of an unknown release or lacks a name that its integration needs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from stateguard import Misuse

TESTED = {
    "claude-agent-sdk": "0.2.205",
    "crewai": "1.15.44",
    "deepagents": "0.7.32",
    "google-adk": "2.17.1",
    "langchain": "1.7.1",
    "langchain-anthropic": "1.9.3",
    "litellm": "1.108.22",
    "openai-agents": "0.28.0",
    "pydantic-ai-harness": "0.36.0",
    "pydantic-ai-slim": "2.82.0",
    "strands-agents": "1.70.0",
}


def unsupported(package: str, cause: object) -> Misuse:
    """The error for a release that the integration cannot find its way in."""
    return Misuse(
        f"stateguard cannot guard the installed release of {package} ({cause}): "
        f"upgrade stateguard, or install {package}=={TESTED[package]}"
    )


def require_release(package: str) -> None:
    """Raise `Misuse` unless the installed release is the tested one, or a later one that promises to be compatible."""
    from importlib.metadata import version

    installed, tested = _numbers(release := version(package)), _numbers(TESTED[package])
    fixed = 1 if tested[0] else 2
    if installed < tested or installed[:fixed] != tested[:fixed]:
        series = ".".join(map(str, tested[:fixed]))
        raise unsupported(package, f"it is {release}, and stateguard knows {series}.x from {TESTED[package]} on")


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]


@contextmanager
def internals_of(package: str) -> Iterator[None]:
    """Mark a block, or a function, that uses a package's private names."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        raise unsupported(package, f"{type(error).__name__}: {error}") from error
