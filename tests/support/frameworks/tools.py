"""A small agent's tools, with and without declarations."""

from __future__ import annotations

import subprocess
from pathlib import Path

from stateguard_adapters.decorators import depends, shows


def file_tools(declared=True, in_the_middle=lambda: None):
    """`in_the_middle` runs between an edit's read and its write."""

    def read_file(path: Path) -> str:
        """Read a file.

        Args:
            path: Where it is.
        """
        return Path(path).read_text()

    def write_file(path: str, content: str) -> str:
        """Overwrite a file."""
        Path(path).write_text(content)
        return "written"

    def edit_file(path: str, old: str, new: str) -> str:
        """Replace a text in a file."""
        text = Path(path).read_text()
        in_the_middle()
        Path(path).write_text(text.replace(old, new, 1))
        return "edited"

    def run_script(path: str) -> str:
        """Run a shell script."""
        return subprocess.run(["sh", path], capture_output=True, text=True, check=True).stdout

    if not declared:
        return [read_file, write_file, edit_file, run_script]
    return [
        shows("path", reply="equals")(read_file),
        depends("path", "replace", content="content")(write_file),
        depends("path", "edit", old="old", new="new")(edit_file),
        depends("path", "use")(run_script),
    ]


RULES = """
[[rule]]
tool = "read_file"
shows = [{ file = "path" }]

[[rule]]
tool = "write_file"
depends = [{ file = "path", effect = "replace", content = "content" }]

[[rule]]
tool = "edit_file"
depends = [{ file = "path", effect = "edit", old = "old", new = "new" }]

[[rule]]
tool = "run_script"
depends = [{ file = "path", effect = "use" }]
"""
