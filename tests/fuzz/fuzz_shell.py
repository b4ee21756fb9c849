"""Any text as a shell command, and as a Codex patch."""

import os

from stateguard_adapters.workspace.plans.patch import patch_accesses
from stateguard_adapters.workspace.shell import analyse

SEEDS = [
    "cd sub && cat a | head -n 3 | tee -a b > c 2>&1; (rm -rf {x,y}.p? &) || sed -n '1,+5p;$p' \"$HOME\"/a",
    "cat <<-END > a && sudo -u me env A=1 bash -c 'python -m x \"$1\"' sh y\n\t$x ${y} \\$z\n\tEND",
    "f() { mv -t d \"$@\"; }; for x in {1..3} $'a\\n'; do if [ -f $x ]; then f $x; else cp -r a b; fi; done",
    "find . -maxdepth 2 -name '*.py' -exec perl -pi.bak -e s/a/b/ {} + | xargs -I{} awk 'NR<=3' {} <<< x",
    "printf '%s\\n' a b | xargs -n 1 sh; git -C d checkout -f x -- a; case $1 in a) pushd d;; esac; tail -n +2 a",
    "apply_patch <<'P'\n*** Begin Patch\n*** Add File: a\n+x\n*** Update File: b\n*** Move to: c\n@@\n-x\n+y\nP",
]
FOLDER = "/nonexistent/project"


def one_input(data: bytes):
    text = data.decode(errors="surrogateescape")
    for access in [*analyse(text, FOLDER, [FOLDER + "/a"]).accesses, *patch_accesses(text, FOLDER)]:
        assert os.path.isabs(access.path) and "\0" not in access.path
