"""Any patch applies to a text or does not fit it, and adds no line but its own."""

from stateguard_adapters.workspace.plans.patch import patch_accesses

SEEDS = [
    "*** Begin Patch\n*** Update File: a\n@@ def f():\n a\n-b\n+c\n@@\n-d\n+e\n*** End of File\n*** End Patch\n",
    "*** Begin Patch\r\n*** Update File: a\r\n@@\r\n+last\r\n*** Delete File: b\r\n*** Add File: c\r\n+x\r\n",
]
TEXT = "def f():\na\nb\n\n  b\nd\n"


def one_input(data: bytes) -> None:
    patch = data.decode(errors="surrogateescape")
    for access in patch_accesses(patch, "/nonexistent"):
        if access.apply and (result := access.apply(TEXT)) is not None:
            assert all(line in TEXT or line in patch for line in result.split("\n"))
