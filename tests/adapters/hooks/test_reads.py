"""Which reads clear a refusal."""

import pytest

from tests.support.agent_scenarios import REFUSED, named_reads
from tests.support.agent_steps import TEN, do, passes, read, refused


@pytest.mark.parametrize(
    ("command", "clears"),
    [
        *dict.fromkeys(
            ["cat a", "cat -n a", "nl -ba a | sed -n 4,6p", "tail -6 a; echo", "cat b a b; false"], True
        ).items(),
        *dict.fromkeys(
            ["head -3 a", "cat a > b", "cat a | wc", "false && cat a; echo no", "head -c 20 a"], False
        ).items(),
    ],
)
def test_a_read_clears_a_change_only_if_the_model_saw_it(agent, command, clears):
    (agent.folder / "b").write_text("no line feed")
    read(agent, "a").write_text(TEN.replace("line 5", "by a person"))
    agent.do(agent.shell(command))
    (passes if clears else refused)(agent, "rm a")


LONG = [b"line %d of a file that is too long to be shown whole\n" % number for number in range(5000)]
AWKWARD = {
    "empty": (b"a\n", b""),
    "no final line feed": (b"a\n", b"a"),
    "windows": (b"\xef\xbb\xbfa\r\n", b"\xef\xbb\xbfb\r\n"),
    "latin-1": (b"caf\xe9\n", b"th\xe9\n"),
    "utf-16": ("a\n".encode("utf-16"), "b\n".encode("utf-16")),
    "binary": (b"\0\1" * 50_000, b"\0\2" * 50_000),
    "wide line": (b"a" * 3000, b"a" * 3000 + b"b"),
    "minified": (b"a" * 200_000, b"a" * 100_000 + b"b" + b"a" * 100_000),
    "one large hunk": (b"".join(LONG), b"".join(LONG[:2500] + [line.upper() for line in LONG[:700]] + LONG[2500:])),
    "end cut off": (b"".join(LONG), b"".join(LONG[:4000])),
    "blank line": (b"".join(LONG), b"".join([*LONG[:2500], b"\n" * 20, *LONG[2500:]])),
    "all different": (b"".join(LONG), b"".join(LONG).upper()),
    "too large to keep": (b"".join(LONG * 5), b"".join([*LONG * 3, b"x\n", *LONG * 2])),
    "grown beyond reading": (b"a\n", b"".join(LONG) * 70),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_the_read_that_a_refusal_names_clears_it(agent, case):
    file = agent.folder / "it's a file"
    file.write_bytes(AWKWARD[case][0])
    agent.do(agent.shell('head "it\'s a file"'))
    file.write_bytes(AWKWARD[case][1])
    agent.turn(named_reads(agent, refused(agent, "rm it*")))
    passes(agent, "rm it*")
    assert not file.exists()


def test_a_refusal_can_be_cleared_when_no_content_is_kept(agent):
    (agent.folder / "stateguard.toml").write_text("keep_content = false\n")
    file = read(agent, "long", b"".join(LONG[:1200]).decode())
    file.write_text(file.read_text().replace("line 600 ", "by a person "))
    agent.turn(named_reads(agent, refused(agent, "rm long")))
    passes(agent, "cat > new <<END\nby a person\nEND", "rm long")
    stored = [path.read_bytes() for path in (agent.home / ".local").rglob("*") if path.is_file()]
    assert stored and not any(b"by a person" in data for data in stored)


def test_a_refusal_over_many_files_stays_short_and_is_cleared_in_rounds(agent):
    files = [agent.folder / f"file{number}" for number in range(40)]
    for file in files:
        file.write_text(f"{file.name}\n" + TEN)
    passes(agent, "cat file*")
    for file in files:
        file.write_text(f"{file.name}\n" + "a long line by a person, " * 5 + TEN.upper())
    for _ in range(5):
        if REFUSED in (result := do(agent, "rm file*")):
            assert len(result) < 9000 and result.endswith("made by others.")
            agent.turn(named_reads(agent, result))
    assert not files[0].exists()


@pytest.mark.parametrize("is_changed", [False, True])
def test_two_parts_of_a_file_do_not_count_as_all_of_it_and_one_refusal_names_the_rest(agent, is_changed):
    (file := agent.folder / "notes").write_bytes(b"".join(LONG[:600]))
    passes(agent, "head -5 notes", "sed -n 6,10p notes")
    if is_changed:
        file.write_bytes(b"".join([*LONG[:300], b"by a person\n", *LONG[300:600]]))
    shown = "".join(agent.turn(named_reads(agent, refused(agent, agent.write("notes", "new\n")))))
    assert all(line.decode().strip() in shown for line in LONG[:600])
    passes(agent, agent.write("notes", "new\n"))
