from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard_adapters.workspace.plans.patch import patch_accesses

lines = st.lists(st.sampled_from(["", "text", "  x", "@@", "+1", "*** Add File: trap", "*** End Patch"]), max_size=5)


def test_a_patch_with_every_kind_of_section():
    patch = """*** Begin Patch
*** Add File: new file.txt
+one
 *** Delete File: /elsewhere/old
*** Update File: a
@@ def f():
 kept
-old
+new

@@
+last
*** End of File
*** Update File: b
*** Move to: c
@@
-x
+y
*** End Patch
"""
    for text in (patch, patch.replace("\n", "\r\n")):
        assert [(a.effect, a.path, a.content, list(a.edits)) for a in patch_accesses(text, "/p")] == [
            ("replace", "/p/new file.txt", "one\n", []),
            ("delete", "/elsewhere/old", None, []),
            ("edit", "/p/a", None, [("kept\nold\n\n", "kept\nnew\n\n", False), ("", "last\n", False)]),
            ("delete", "/p/b", None, []),
            ("replace", "/p/c", None, []),
        ]


@settings(derandomize=True, deadline=None)
@given(lines, lines, lines)
def test_no_line_of_a_file_is_taken_for_a_heading(added, context, removed):
    def marked(mark, some):
        return "".join(f"{mark}{line}\n" for line in some)

    hunk = marked(" ", context) + marked("-", removed) + "+new\n"
    patch = f"*** Begin Patch\n*** Add File: a\n{marked('+', added)}*** Update File: b\n@@\n{hunk}*** End Patch"
    first, second = patch_accesses(patch, "/p")
    assert first.content == marked("", added)
    assert second.edits == [(marked("", context + removed), marked("", [*context, "new"]), False)]
