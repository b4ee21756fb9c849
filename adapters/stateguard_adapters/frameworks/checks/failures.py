"""Tell that a call failed although it returned. Many tools put their errors into their replies."""

from __future__ import annotations

import re
from collections.abc import Sequence

from stateguard import Unverifiable
from stateguard_adapters.frameworks.checks.touches import Touch
from stateguard_adapters.fs import File
from stateguard_adapters.fs.stamps import stamp

_ERROR = re.compile(r"\s*(error|failed)\b", re.IGNORECASE)


def reads_as_failure(reply: object) -> bool:
    """Whether a write reports failure in words. Never ask this of a read: a file may begin with anything."""
    return isinstance(reply, str) and _ERROR.match(reply) is not None


class Evidence:
    """What the files of one call say of it, whatever its reply says. Make it before the tool runs."""

    def __init__(self, touches: Sequence[Touch]) -> None:
        self._shown = [touch.resource for touch in touches if touch.access == "show"]
        written = [touch for touch in touches if touch.access == "write"]
        # File times are coarse, and the guard recognises only a predicted write that landed after all.
        files = [touch.resource for touch in written if touch.predicted and isinstance(touch.resource, File)]
        #: The files that a call which succeeds cannot all leave untouched.
        self._expected = files if len(files) == len(written) and not self._shown else []
        self._before = list(map(_stamp, self._expected))

    def shows_failure(self, reply: str | None) -> bool:
        """Whether a write touched none of its files, or a read gave a line of error that is in none of its own."""
        if self._expected:
            # Not by content: a write that a person has undone did take place.
            return self._before == list(map(_stamp, self._expected))
        if not self._shown or not reply or not (error := _ERROR.match(reply)) or "\n" in reply.strip():
            return False
        return not any(not isinstance(shown, File) or _begins_a_line(shown, error[1]) for shown in self._shown)


def _stamp(file: File) -> object:
    return stamp(file.path, follow=False), stamp(file.path)


def _begins_a_line(file: File, word: str) -> bool:
    try:
        content = file.snapshot().texts.get("content", b"")
    except Unverifiable:
        return False
    return re.search(rb"^(\xef\xbb\xbf)?[ \t]*" + word.encode(), content, re.MULTILINE) is not None
