"""One file in a folder of its own, and the steps of a script that concern it."""

from functools import partial
from pathlib import Path

from tests.support.frameworks.script import call

NOTES = Path("work/notes.md")
REFUSED = "stateguard refused"
read = partial(call, "read_file", path=str(NOTES))
write = partial(call, "write_file", path=str(NOTES), content="stale\n")


def make_notes():
    NOTES.parent.mkdir()
    NOTES.write_text("one\ntwo\nthree\n")


def by_hand(text="by hand\n"):
    return lambda: NOTES.write_text(text)
