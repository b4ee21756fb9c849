"""Stop, and say why, when a framework is of an unknown release or lacks a name that its integration needs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from stateguard import Misuse


class Release(NamedTuple):
    """A package, and the release of it that is tested."""

    package: str
    tested: str

    def require(self) -> None:
        """Raise `Misuse` unless the installed release is the tested one, or a later one of the same series."""
        from importlib.metadata import version

        installed, tested = _numbers(release := version(self.package)), _numbers(self.tested)
        fixed = 1 if tested[0] else 2
        if installed < tested or installed[:fixed] != tested[:fixed]:
            series = ".".join(map(str, tested[:fixed]))
            raise self.unsupported(f"it is {release}, and stateguard knows {series}.x from {self.tested} on")

    @contextmanager
    def internals(self) -> Iterator[None]:
        """Mark a block, or a function, that uses the package's private names."""
        try:
            yield
        except (AttributeError, ImportError, KeyError, TypeError) as error:
            raise self.unsupported(f"{type(error).__name__}: {error}") from error

    def unsupported(self, cause: str) -> Misuse:
        """The error for a release that the integration cannot find its way in."""
        return Misuse(
            f"stateguard cannot guard the installed release of {self.package} ({cause}): "
            f"upgrade stateguard, or install {self.package}=={self.tested}"
        )


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
