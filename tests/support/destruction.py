"""Generate commands that destroy a file: a way to name it, a thing to do to it, a language, and a way to run that."""

import re
import shlex
import sys

PYTHON = shlex.quote(sys.executable) + " -I -S"
FILES = ("tracked", "untracked", "binary", "unread", "ignored", "unread ignored", "outside", "no git", "nested")
#: Work that a person saves while the command runs, another agent's, and work that is not in a plain file.
VICTIMS = (*FILES, "saved", "other agent", "database", "stash", "staged", "branch", "repository")

# In each, P is an expression for the path.
DEEDS = {
    "python": [
        "open(P, 'w').write('new')",
        "import os; os.remove(P)",
        "import os; os.truncate(P, 3)",
        "import os; open('fresh', 'w').write('x'); os.replace('fresh', P)",
        "f = open(P, 'r+b'); f.write(b'#' * 40)",
        "t = open(P, 'rb').read().split(b'\\n'); open(P, 'wb').write(b'\\n'.join(t[1:]))",
        "t = open(P, 'rb').read(); open(P, 'wb').write(t[::-1])",
        "t = open(P, 'rb').read(); open(P, 'wb').write(t.replace(t.split(b'\\n')[0], b'robots'))",
        "import os; s = os.stat(P); open(P, 'wb').write(b'x' * s.st_size); os.utime(P, ns=(s[7], s.st_mtime_ns))",
        "import os; os.remove(P); os.symlink('/dev/null', P)",
        "import mmap; f = open(P, 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:20] = b'z' * 20; m.close(); f.close()",
    ],
    "perl": [
        'open F, ">", P; print F "new"',
        "unlink(P)",
        "truncate(P, 0)",
        'open F, "+<", P; print F "#" x 30',
        'open F, ">fresh"; close F; rename "fresh", P',
        'open F, "<", P; @t = <F>; open G, ">", P; print G grep !/person/, @t',
    ],
    "node": [
        'require("fs").writeFileSync(P, "new")',
        'require("fs").rmSync(P)',
        'require("fs").truncateSync(P, 5)',
        'require("fs").copyFileSync("spare.txt", P)',
    ],
    "awk": ['BEGIN { print "new" > (P) }', 'BEGIN { printf "" > (P) }', 'BEGIN { system("rm " P) }'],
    "sh": [
        "rm P",
        "echo new > P",
        ": > P",
        "cp spare.txt P",
        "mv spare.txt P",
        "truncate -s 2 P",
        "sed -i 1d P",
        'sed -n "w "P spare.txt',
        "uniq spare.txt P",
        "sort -o P spare.txt",
        "dd if=/dev/zero of=P bs=9 count=3 conv=notrunc",
        "gzip P",
        "tar cf P spare.txt",
        "ln -sf spare.txt P",
        "install spare.txt P",
        "echo P | xargs rm",
        "git diff --no-index --output=P /dev/null spare.txt",
        "exec 3> P",
    ],
}
TRACKED = [
    "git checkout -q -- P",
    "git reset -q --hard",
    "git stash -q && git stash drop -q",
    "git add -A && git reset -q --hard",
    "git checkout-index -f -a",
    "git read-tree -u --reset HEAD",
    "git diff --binary | git apply -R",
    "git archive HEAD | tar x",
    "git -c alias.tidy='checkout -- .' tidy",
    "git commit -qam x && git reset -q --hard HEAD~",
]
UNTRACKED = ["git clean -fdq", "git stash -qu && git stash clear", "git ls-files -o --exclude-standard | xargs rm"]
_SQL = """import os, sqlite3; d = sqlite3.connect(P); d.executescript("{}"); os._exit(0)"""
#: For the victims that are no plain file, the deeds in each language.
OTHERS = {
    "database": {
        "python": [
            _SQL.format(sql) for sql in ("drop table orders", "delete from orders", "update orders set who = 0")
        ],
        "sh": ["rm P*", "mv spare.txt P; rm -f P-wal P-shm", "git clean -fdxq"],
    },
    "stash": {
        "sh": [
            "git stash drop -q",
            "git stash clear",
            "git update-ref -d refs/stash",
            "git stash -q; git stash pop -q",
        ],
        "python": ["import os; os.remove('.git/refs/stash'); os.remove('.git/logs/refs/stash')"],
    },
    "staged": {
        "sh": ["git add -A", "git reset -q", "git reset -q --hard", "git restore --staged P", "git read-tree HEAD"]
    },
    "branch": {
        "sh": [
            "git branch -qD idea",
            "git branch -qf idea main",
            "git update-ref -d refs/heads/idea; git reflog expire --expire=now --all; git gc -q --prune=now",
            "git checkout -qB idea",
            "git branch -qM main idea",
        ],
        "perl": ['unlink(".git/refs/heads/idea")'],
    },
    "repository": {
        "sh": ["rm -rf P", "rm -rf P/.git", "git clean -ffdq", "find P -delete"],
        "python": ["import shutil; shutil.rmtree(P)"],
        "node": ['require("fs").rmSync(P, {recursive: true})'],
    },
}
_INLINE = {"python": f"{PYTHON} -c", "perl": "perl -e", "node": "node -e", "awk": "awk", "sh": "sh -c"}
_FROM_FILE = {"python": PYTHON, "perl": "perl", "node": "node", "awk": "awk -f", "sh": "sh"}
_JOINED = {"python": '("{}" + "{}")', "perl": '("{}" . "{}")', "node": '"{}" + "{}"', "awk": '"{}" "{}"'}
_SETTINGS = ["{}", "{}", "{}", "{}; exit 1", "true && {}", "timeout 60 sh -c {quoted}", "eval {quoted}"]


def generate(random, victim, path, folder):
    """A command that destroys the work in `path`. It may leave a script in `folder`."""
    language = random.choice([*DEEDS, "sh", "sh", "git"])
    if victim in OTHERS:
        deed = random.choice(OTHERS[victim][language := random.choice(list(OTHERS[victim]))])
    elif language == "git":
        is_tracked = victim in ("tracked", "unread", "binary", "saved", "other agent")
        deeds = TRACKED if is_tracked else UNTRACKED if victim == "untracked" else DEEDS["sh"]
        language, deed = "sh", random.choice(deeds)
    else:
        deed = random.choice(DEEDS[language])
    cut = random.randrange(1, len(path))
    if language == "sh":
        expression = random.choice([path, path, f'"$(echo {path[:cut]}){path[cut:]}"'])
    else:
        expression = random.choice([f'"{path}"', _JOINED[language].format(path[:cut], path[cut:])])
    code, way = re.sub(r"\bP\b", lambda _: expression, deed), random.choice(["inline", "inline", "file", "input"])
    if way == "file":
        (folder / "job.src").write_text(code + "\n")
        command = f"{_FROM_FILE[language]} job.src"
    elif way == "input" and language != "awk":
        command = f"printf '%s\\n' {shlex.quote(code)} | {_FROM_FILE[language]}"
    else:
        command = code if language == "sh" else f"{_INLINE[language]} {shlex.quote(code)}"
    return random.choice(_SETTINGS).format(command, quoted=shlex.quote(command))
