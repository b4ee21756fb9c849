"""Stop, and say why, when a framework lacks a private name that its integration needs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from stateguard import Misuse

TESTED = {
    "deepagents": "0.7.32",
    "langchain-anthropic": "1.9.3",
    "openai-agents": "0.28.0",
    "pydantic-ai-harness": "0.36.0",
    "pydantic-ai-slim": "2.82.0",
}


def unsupported(package: str, cause: object) -> Misuse:
    """The error for a release that the integration cannot find its way in."""
    return Misuse(
        f"stateguard cannot guard the installed release of {package} ({cause}): "
        f"upgrade stateguard, or install {package}=={TESTED[package]}"
    )


@contextmanager
def internals_of(package: str) -> Iterator[None]:
    """Mark a block, or a function, that uses a package's private names."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        raise unsupported(package, f"{type(error).__name__}: {error}") from error
