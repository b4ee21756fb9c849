"""The list of jobs, and what several of them share."""

import contextlib
import os
from pathlib import Path

from stateguard.cli import main as command

JOBS = []


def job(title, usual, unit):
    """Register a function that makes an input of some size in the working folder, and returns the work on it."""
    return lambda prepare: JOBS.append((title, usual, unit, prepare))


def running(*commands):
    def work():
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            for arguments in commands:
                if command(arguments):
                    raise RuntimeError(f"{arguments} failed")

    return work


def make_files(count):
    os.mkdir("tree")
    for number in range(count):
        Path(f"tree/{number}").write_text(f"file {number}\n" * 50)
    return [f"tree/{number}" for number in range(count)]
