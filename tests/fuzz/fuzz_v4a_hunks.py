"""Any text gives edits that are made only of its own lines."""

from stateguard_adapters.openai_agents.patches import hunks

SEEDS = [b"@@ def f():\n a\n-b\n+c\n\n@@\n-d\n*** End of File\n", b"+only\r\n", b"not a diff"]


def one_input(data: bytes) -> None:
    diff = data.decode(errors="replace")
    for edit in hunks(diff):
        assert not edit.every
        assert all(line in diff for line in (edit.old + "\n" + edit.new).split("\n"))
