import dataclasses
import datetime
import decimal
import difflib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard import Snapshot
from stateguard.adapter import canonical, compare, diff, label, quoted, visible
from stateguard.core.diff import hunks

seeded = settings(derandomize=True, deadline=None, database=None)


def test_each_member_of_a_collection_is_a_change_of_its_own():
    before = {"m:gone": {"content": "1"}, "m:link": {"target": "1"}, "m:same": {}, "m:text": {"content": "1"}}
    after = {"m:link": {"target": "2"}, "m:new": {}, "m:same": {}, "m:text": {"content": "2"}}
    changes = compare(Snapshot("t:", {}, members=before), Snapshot("t:", {}, members=after))
    kinds = {"m:gone": "removed", "m:link": "retargeted", "m:new": "added", "m:text": "changed"}
    assert {change.uri: change.kind for change in changes} == kinds


@seeded
@given(*[st.dictionaries(st.sampled_from("abc"), st.binary(max_size=2)), st.booleans()] * 2)
def test_there_is_a_change_exactly_when_the_states_differ(old, existed, new, exists):
    changes = compare(Snapshot.of("x:", old, exists=existed), Snapshot.of("x:", new, exists=exists))
    assert bool(changes) == ((old, existed) != (new, exists))


@seeded
@given(st.lists(st.sampled_from("abcd")), st.lists(st.sampled_from("abcd")), st.sampled_from([0, 400]))
def test_hunks_turn_the_old_lines_into_the_new(old, new, padding):
    middle = [str(number) for number in range(padding)]
    old, new = old + middle + new, new + middle + old
    patched = list(old)
    for a, b, c, d in reversed(hunks(old, new)):
        patched[a:b] = new[c:d]
    assert patched == new


@seeded
@given(st.binary(), st.binary())
def test_different_bytes_always_give_a_printable_diff(old, new):
    lines = diff(old, new)
    assert old == new or any(line[:1] in "+-b" for line in lines)
    assert all(line.replace("\t", "").isprintable() for line in lines)


def test_two_changes_far_apart_in_a_long_file_give_a_short_diff():
    old = [b"line %d\n" % number for number in range(1, 50_001)]
    new = [*old[:9], b"first\n", *old[10:49_000], b"second\n", *old[49_000:]]
    lines = diff(b"".join(old), b"".join(new))
    assert [line for line in lines if line[0] != " "] == [
        "@@ line 8 @@",
        "-line 10",
        "+first",
        "@@ line 48999 @@",
        "+second",
    ]


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        (b"a\n", b"a\r\n", ["-a", "+a\\r"]),
        (b"a\r\nb\r\n", b"a\r\nc\r\n", [" a", "-b", "+c"]),
        (b"a\n", b"a", [" a", "-"]),
        (b'{"a":1,"b":2}', b'{"a":1,"b":3}', [" {", '  "a": 1,', '- "b": 2', '+ "b": 3', " }"]),
        (b"x" * 500 + b"12", b"x" * 500 + b"13", [f"-...{'x' * 29}12", f"+...{'x' * 29}13"]),
        (b"\0a", b"\0bc", ["binary data: 2 bytes before, 3 now"]),
        (b"\xff\n", b"\xfe\n", ["-\\xff", "+\\xfe"]),
    ],
)
def test_a_diff_shows_the_difference(old, new, lines):
    assert diff(old, new) == lines


def test_hidden_characters_are_spelled_out_and_ordinary_ones_are_not():
    assert visible("é日本\x1b[2J\u200b\u202e\U000e0041\ufe0f\x9b\n") == (
        "é日本\\x1b[2J\\u200b\\u202e\\U000e0041\\ufe0f\\u009b\\n"
    )
    assert label("file://" + quoted("/a b/é\n%41\udcff")) == "/a b/é\\n%41\\xff"


def test_equal_values_hash_alike_and_different_ones_do_not():
    @dataclasses.dataclass
    class Row:
        b: float
        a: tuple

    assert canonical(Row(1.0, (2,))) == canonical({"a": [2], "b": 1}) == b'{"a":[2],"b":1}'
    assert canonical({8, 0}) == canonical({0, 8})
    different = [2**64, 2**64 + 1, "1", 1, True, None, {1: 1}, {"1": 1}, b"a", "a", "\ud800", [], {}]
    different += [decimal.Decimal("1.5"), datetime.date(2020, 1, 1)]
    assert len(set(map(canonical, different))) == len(different)


def test_a_diff_of_many_repetitive_blocks_has_one_budget(monkeypatch):
    old = [line for block in range(120) for line in (f"block {block}", *["a"] * 100)]
    new = [line for block in range(120) for line in (f"block {block}", *["a", "b"] * 99)]
    compared, real = [], difflib.SequenceMatcher.find_longest_match

    def counting(matcher, a, b, c, d):
        compared.append((b - a) * (d - c))
        return real(matcher, a, b, c, d)

    monkeypatch.setattr(difflib.SequenceMatcher, "find_longest_match", counting)
    found, rebuilt = hunks(old, new), list(old)
    for a, b, c, d in reversed(found):
        rebuilt[a:b] = new[c:d]
    assert rebuilt == new
    assert 0 < sum(compared) < 3_000_000
    assert not any(line.startswith("block") for a, b, _, _ in found for line in old[a:b])


def test_ten_times_the_lines_are_looked_at_ten_times_as_often():
    class Line(str):
        looks = 0

        def __hash__(self):
            Line.looks += 1
            return super().__hash__()

    def looks(count):
        old = [Line(f"line {number}" if number % 7 else "") for number in range(count)]
        new = [line if number % 50 else Line(f"other {number}") for number, line in enumerate(old)]
        Line.looks = 0
        assert hunks(old, new) == [(number, number + 1, number, number + 1) for number in range(0, count, 50)]
        return Line.looks

    assert looks(20_000) < 11 * looks(2000)


def test_a_block_that_has_moved_in_a_long_file_is_all_that_differs():
    old = [f"line {number}" for number in range(1000)]
    assert hunks(old, [*old[:100], *old[490:510], *old[100:490], *old[510:]]) == [
        (100, 100, 100, 120),
        (490, 510, 510, 510),
    ]
