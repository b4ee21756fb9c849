"""What the analysis makes of commands. Where it can be, it is held against bash itself."""

import os
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stateguard_adapters.workspace.shell import analyse
from tests.support.programs import program

FILES = ["a", "b", "x.py", "y.py", "my file", "Makefile", "sub/a", "sub/deep/c.py", "copy/a"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "sub"))
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("".join(f"{number}\n" for number in range(1, 31)))
    (tmp_path / "link").symlink_to("a")
    return tmp_path


def effects(command, folder):
    plan = analyse(command, str(folder), [str(folder / name) for name in FILES])
    return ", ".join(sorted({f"{a.effect} {os.path.relpath(a.path, folder)}" for a in plan.accesses}))


CASES = {
    # Reads count only if the output reaches the model.
    "cat a b": "read a, read b",
    "cat < a": "read a",
    "cat a | head -3 | cat -n": "read a",
    "cat a >&2": "read a",
    "cat a 2>&1 2>/dev/null": "read a",
    "cat a | tee new": "read a, replace new",
    "cat a > /dev/null": "",
    "cat a &>/dev/null": "",
    "cat a > new": "replace new",
    "cat a | wc -l": "",
    "cat a | grep x": "",
    "{ cat a; cat b; } > new": "replace new",
    "text=$(cat a)": "",
    "diff <(cat a) b": "",
    "sed s/1/2/ a": "",
    "sed -n '/2/,/5/p' a": "read a",
    "awk '{print $1}' a": "",
    "cat a && wc b 2>&1 | wc": "read a",
    "cat a && echo x > new": "read a, replace new",
    # The working folder.
    "cd sub && rm a": "delete sub/a",
    "cd sub; cd deep; cd ..; rm a": "delete sub/a",
    "(cd sub && rm a); rm b": "delete b, delete sub/a",
    "cd sub | true; rm a": "delete a",
    "cd sub & rm a": "delete a",
    "cd sub && ls 2>&1 | head; rm a": "delete sub/a",
    "cd sub || exit 1; rm a": "delete sub/a",
    "pushd sub; rm a; popd; rm b": "delete b, delete sub/a",
    "cd sub; cd -; rm a": "delete a",
    "cd sub > b": "replace b",
    "cd; rm a ~/deep/c.py": "delete sub/a, delete sub/deep/c.py",
    "env -C sub rm a; rm b": "delete b, delete sub/a",
    "cd nowhere 2>/dev/null; rm a": "delete a",
    "cd nowhere && rm a || rm b": "delete b, delete nowhere/a",
    "mkdir new; cd new; rm a": "delete new/a",
    "git clone . new; cd new; rm a": "delete new/a",
    # What cannot be resolved is not guessed.
    "cd $SOMEWHERE && rm a": "",
    "cd $(git rev-parse --show-toplevel); sh a": "",
    "if true; then cd sub; fi; rm a": "",
    "false || cd sub; rm a": "",
    "rm $FILE ${f:-a} $(ls) `ls`": "",
    "f=a; read f; rm $f": "",
    "f=a; f=$(date); rm $f": "",
    "f=a; f+=b; rm $f": "",
    "f=a; if true; then f=b; fi; rm $f": "",
    "f=a; sh -c 'rm $f'": "",
    "$RUNNER a": "",
    "rm a 'unclosed": "",
    "rm b\nrm a 'unclosed": "delete b",
    "rm \\ a": "delete  a",
    "rm b\n\\cp a x.py": "delete b, replace x.py",
    "rm my\\ file": "delete my file",
    "echo rm a # rm b": "",
    "cat <<'END'\nrm a\n$(rm b)\nEND": "",
    "clean() { rm a; }": "",
    "find . -name a -mtime +3 -delete": "",
    "ssh host rm a": "",
    "docker run image sh a": "",
    # Words.
    """rm 'my file' "a" \\b""": "delete a, delete b, delete my file",
    "v=a; rm $v{,.bak}": "",
    "rm ''~/a": "delete ~/a",
    "dd of=~/a": "replace sub/a",
    'D=sub; rm "${D:?}/a" ${D:-b}/deep/c.py ${E:-b}': "delete sub/a, delete sub/deep/c.py",
    'f=sub/deep/c.py; cp a "${f%.py}.ts"; rm ${f##*/} ${f%%/*}/a': "delete c.py, delete sub/a, replace sub/deep/c.ts",
    "f=sub/deep/c.py; rm ${f#*/} ${f%/*}/x ${f/c/d}": "delete deep/c.py, delete sub/deep/x",
    "rm *.py": "delete x.py, delete y.py",
    "rm '*.py'": "delete *.py",
    "rm [^x].py": "delete y.py",
    "rm {x,y}.py": "delete x.py, delete y.py",
    'f="my file"; rm "$f"': "delete my file",
    'export D=sub; rm "$PWD/${D}"/a': "delete sub/a",
    'sh "$(pwd)/a"': "use a",
    "for f in *.py; do python $f; done": "use x.py, use y.py",
    'clean() { rm "$@"; }; clean a b': "delete a, delete b",
    "echo $(rm a)": "delete a",
    "x\\\n.py; rm x\\\n.py": "delete x.py",
    # Running.
    "./a b": "use a",
    "sub/a": "use sub/a",
    "bash -eu -o pipefail a b": "use a",
    "bash -n a": "",
    "source a; . b": "use a, use b",
    "sh < a": "use a",
    "cat a | bash -s b": "use a",
    "bash -lc 'cd sub && sh a'": "use sub/a",
    """sh -c 'rm "$1"' sh a""": "delete a",
    "bash <<END\nrm a\nEND": "delete a",
    "eval 'rm a'": "delete a",
    "python3.12 -u -W error x.py y.py": "use x.py",
    "python x.py -m y": "use x.py",
    "python -m sub.deep.c": "use sub/deep/c.py",
    "python -m pytest x.py": "",
    "python -c 'print()' x.py": "",
    "python - x.py <<END\nprint()\nEND": "",
    "node -r b a; ruby -I sub b": "use a, use b",
    "uv run --with rich x.py; poetry run python y.py": "use x.py, use y.py",
    "npx -y tsx a": "use a",
    "make -j2 test": "use Makefile",
    "awk -f a b": "use a",
    "sudo -u root env A=1 nice -n 5 timeout -k 1 10 nohup bash a": "use a",
    "A=1 time command sh a": "use a",
    "command -v ./a": "",
    "if sh a; then sh b; else rm x.py; fi": "delete x.py, use a, use b",
    "while true; do sh a; done": "use a",
    "case $1 in x) sh a;; *) sh b;; esac": "use a, use b",
    "! sh a": "use a",
    "time (sh a)": "use a",
    "bash +e -c 'sh a'": "use a",
    # Here-documents, and what only looks like one.
    "cat > a <<END\n  END\nrm b\nEND": "replace a",
    "python - <<'END' 2>&1 | tee a\nrm b\nEND": "replace a",
    "(cat > a <<END) && sh b\ntext\nEND": "replace a, use b",
    "git commit -m \"$(cat <<'END'\nit's 1)\nrm b\nEND\n)\"; rm a": "delete a",
    "cat <<END\n$(rm a) \\$(rm b)\nEND": "delete a",
    "f() { cat > $1 <<END; }\nrm b\nEND\nf a": "replace a",
    "echo '<<END' \"<<END\" $((1 << 2)) $'\\'<<END' # <<END\nrm a": "delete a",
    "(( x = (1) << 2 ))\nrm a": "delete a",
    # Writing.
    "echo x > a; echo y >> b": "incidental b, replace a",
    "> a; : >| b": "replace a, replace b",
    "true 2> a": "replace a",
    "echo x | sudo tee a | tee -a b": "incidental b, replace a",
    "cat <<END > a && sh b\ntext\nEND": "replace a, use b",
    "cat <<END | tee a\ntext\nEND": "replace a",
    "sed -i.bak -e s/1/2/ a b": "update a, update b",
    "sed -i '' s/1/2/ a; sed -Ei s/1/2/ b": "update a, update b",
    "perl -pi.bak -e s/1/2/ a": "update a",
    "jq . a > new && mv new a": "delete new, replace new, update a",
    "wc -l a && diff a b; cp b a": "replace a",
    "sort -o a a": "update a",
    "cp a b": "replace b",
    "cp a b sub": "replace sub/a, replace sub/b",
    "cp -t sub a": "replace sub/a",
    "cp -n a b": "incidental b",
    "mkdir -p new/er; cp a new": "replace new/a",
    "cp -r copy/. sub": "use sub/a",
    "install -m 755 a b": "replace b",
    "mv a b": "move a",
    "ln -sf a b": "replace b",
    "rm link": "incidental link",
    "rm -rf sub": "delete sub, use sub/a, use sub/deep/c.py",
    "rm sub": "",
    "truncate -s 0 a; dd if=a of=b": "replace b, update a",
    "curl -sSLo a http://localhost/b": "replace a",
    "chmod 755 a; chmod -x b; touch x.py": "incidental a, incidental b, incidental x.py",
    "find sub -type f -name '*.py' -delete": "delete sub/deep/c.py",
    "find . -maxdepth 1 -name 'x*' -exec sed -i s/1/2/ {} \\;": "update x.py",
    "find . -mindepth 2 -name a -not -path './copy/*' ! -type d -print -delete": "delete sub/a",
    "find sub -name a -print0 | xargs -0 rm": "delete sub/a",
    "{ echo a; echo b; } | xargs -I{} cp x.py {}": "replace a, replace b",
    "printf '%s\\n' a b | xargs -n 1 sh": "use a, use b",
    "cd sub && apply_patch <<'END'\n*** Begin Patch\n*** Delete File: a\n*** End Patch\nEND": "delete sub/a",
}


@pytest.mark.parametrize("command", CASES)
def test_a_command_has_these_effects(command, folder):
    assert effects(command, folder) == CASES[command]


@pytest.mark.parametrize(
    ("command", "opaque"),
    [
        *dict.fromkeys(
            ["ls -l | sort", "git status && git diff", "rm a; cp b c", "sleep 5", "grep -r x ."], False
        ).items(),
        *dict.fromkeys(["time (black .)", ": ${x:=$(black .)}", "cat <<END\n`black .`\nEND"], True).items(),
        *dict.fromkeys(["black .", "git stash", "rm $x", "./ls", "echo 'open", "[ -n $(fmt) ]", "sh a"], True).items(),
    ],
)
def test_only_a_command_that_may_change_any_file_is_opaque(command, opaque, folder):
    assert analyse(command, str(folder)).opaque is opaque


def test_a_script_that_the_agent_read_is_found_on_the_path(folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{folder / 'sub'}:{os.defpath}")
    (folder / "sub/a").chmod(0o755)
    assert effects("a --flag; b", folder) == "use sub/a"


@pytest.mark.parametrize(
    "command",
    [
        *("head a", "head -3 a", "head -n -4 a", "head --lines=2 a", "tail a", "tail -n2 a", "tail -n +28 a"),
        *("sed -n 5p a", "sed -n '2,4p;9,$p' a", "sed -n -e 3,+2p a", "sed 4q a", "sed -n '$p' a", "sed -n 9,3p a"),
        *("head -20 a | tail -5", "cat a | sed -n '10,99p' | head -n 2", "awk 'NR>=4 && NR<=6' a", "awk 1 a"),
    ],
)
def test_the_lines_of_a_partial_read_are_those_that_come_out(command, folder):
    predicted = []
    for access in analyse(command, str(folder)).accesses:
        lines = (folder / "a").read_text().split()
        for cut in access.cuts:
            lines = lines[slice(*cut)]
        predicted += lines
    assert predicted == subprocess.check_output(["bash", "-c", command], cwd=folder, text=True).split()


@pytest.mark.parametrize(
    "command",
    [
        "echo one  'two  three' > new",
        "echo -ne 'a\\tb' > new",
        "printf '%s=%s\\n' a 1 b > new",
        "cat > new <<'END'\n\n  indented $x `y` \\n\nEND",
        'x=1; cat > new <<END\n  a $x ${x} \\$x "q" \\\\ \\n\nEND',
        "cat <<-END > new\n\tone\n\t\ttwo\n\tEND",
        "tee new <<< 'a b'",
        "{ echo a; echo b; } > new",
        "cat > new <<END\nEND",
        "cat > new <<'PY'\nPYTHON = 3\n  PY\nPY \nPY",
        "cat > new <<END\nENDPOINT=$HOME costs 5$ \\\nor so\n  $(echo x)\nEND",
        "cat > new <<'END'; ls\none\nEND",
        "cat <<END>new\none\nEND",
        "cat <<ONE >/dev/null && cat > new <<'T W O'\none\nONE\ntwo\nT W O",
        "cat > new <<END\nnever ended",
        "cat > new <<< x",
    ],
)
def test_the_content_of_a_write_is_what_bash_writes(command, folder):
    (access,) = analyse(command, str(folder)).accesses
    subprocess.run(["bash", "-c", command], cwd=folder, check=True, capture_output=True)
    assert access.content == (folder / "new").read_text()


PIECES = ["a", "sub/", ".py", "é", "*", "?", "[ab]", "{x,y}", "{1..3}", "\\ ", "\\*", "'q *'", '"d ?"', "$v", '"$v"']
PIECES += ["${w}", '"x ${w}"', "$'\\t'", "''", ",", "=", " ", "~/", '"\\""', "\\\n", "'$'", "{a..c}"]


@settings(derandomize=True, deadline=None, max_examples=250, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
def test_every_file_that_is_named_is_one_that_bash_names(folder, words):
    prelude = "v='a b'; w='*.py'; "
    printed = subprocess.check_output(["bash", "-c", f"{prelude}printf '%s\\0' {words}"], cwd=folder, text=True)
    expected = [os.path.join(folder, name) for name in printed.split("\0") if name]
    plan = analyse(f"{prelude}touch {words}", str(folder))
    found = [access.path for access in plan.accesses]
    assert set(found) <= set(expected) if plan.opaque else sorted(found) == sorted(expected)


@pytest.mark.parametrize(
    "command",
    [
        "f() { f; f; }; f",
        "echo " + "{a,b}" * 40,
        "(" * 3000 + "rm a" + ")" * 3000,
        "x=aaaa; " + "x=$x$x; " * 60,
        "for a in {1..99}; do for b in {1..99}; do for c in {1..99}; do :; done; done; done",
    ],
    ids=["recursion", "braces", "nesting", "doubling", "loops"],
)
def test_a_command_that_would_take_too_long_to_follow_is_opaque(command, folder):
    assert analyse(command, str(folder)).opaque


GIT_CASES = {
    "git checkout -- a": "incidental a, use a",
    "git checkout HEAD sub": "use sub/a, use sub/deep/c.py",
    "git -C sub restore .": "use sub/a, use sub/deep/c.py",
    "git restore '*.py'": "use sub/deep/c.py",
    "cd sub && git reset --hard": "use a, use sub/a, use sub/deep/c.py",
    "git checkout -f main": "use a, use sub/a, use sub/deep/c.py",
    "git rm -f a": "incidental a, use a",
    "git mv a b": "move a",
    "git clean -fd copy": "use copy/a",
    "git clean -f -e b": "use Makefile, use my file",
    "git clean -fX": "use x.py, use y.py",
    'cd sub; cd "$(git rev-parse --show-toplevel)" && rm a': "delete a",
    "git clean -f": "use Makefile, use b, use my file",
    **dict.fromkeys(["git checkout main", "git checkout -b a", "git stash", "git commit -am a", "git reset a"], ""),
    **dict.fromkeys(["git restore --staged a", "git rm --cached a", "git clean -n", "git switch main"], ""),
}


@pytest.mark.parametrize("command", GIT_CASES)
def test_git_endangers_only_the_files_that_it_would_discard(command, folder):
    (folder / ".gitignore").write_text("/*.py\n")
    subprocess.run(f"{program('git')} init -q && git add a sub", shell=True, cwd=folder, check=True)
    for name in ("a", "sub/a", "sub/deep/c.py"):
        (folder / name).write_text("changed\n")
    assert effects(command, folder) == GIT_CASES[command]
