"""The pure decisions of the tool-call guard, in the cases that whole calls seldom reach."""

import json

import pytest

from stateguard import Misuse, Snapshot, Unverifiable
from stateguard.adapter import canonical
from stateguard.tools import Call, Depends, Edit, Shows, beliefs, edits, shown_fields
from stateguard.tools.entry import LedgerEntry, Moment, View
from stateguard.tools.verdict import Expectation, judge
from stateguard_adapters.fs import File

FILE = File("a")


def text(content, *, kept=True):
    state = Snapshot.of(FILE.uri, {"content": content})
    return state if kept else Snapshot.from_data(state.to_data())


def nothing(_):
    return None


def having_seen(*states, turn=None):
    entry = LedgerEntry()
    for state in states:
        entry.add(View(Moment(1, turn), state, state))
    return entry


def test_a_reply_is_not_held_against_a_text_that_is_not_utf8():
    before = text(b"caf\xe9")
    assert beliefs.shown_state(Shows(FILE, reply="equals"), before, text(b"other"), "café", nothing) is before


def test_a_partial_read_of_a_text_that_was_not_kept_clears_nothing():
    view = beliefs.view_after_read(having_seen(text(b"a\n")), text(b"b\n", kept=False), slice(0, 1), Moment(), nothing)
    assert view.seen.matches(text(b"a\n"))


def test_an_integration_may_say_what_its_write_brought_about():
    depends = Depends(FILE, settle=lambda before, after: before)
    assert beliefs.outcome(depends, text(b"a"), text(b"b"), nothing).matches(text(b"a"))


def test_an_unexplained_own_write_stays_unseen_unless_the_thing_is_gone():
    before, gone = Snapshot.of(FILE.uri, {"value": b"1"}), Snapshot(FILE.uri, {}, False)
    for after, seen in ((Snapshot.of(FILE.uri, {"value": b"2"}), before), (gone, gone)):
        assert beliefs.advances(Depends(FILE), before, after, None, nothing)[0](before) is seen


def test_an_edit_may_fill_an_empty_file_or_be_loose_about_indentation():
    assert edits.apply(b"", [Edit("", "new")]) == b"new"
    assert edits.explains(b"if a:\n\tb\n", [Edit("    b", "    c")], b"if a:\n\tc\n")
    assert not edits.explains(b"if a:\n\tb\n", [Edit("    b", "    c")], b"if z:\n\tc\n")


def test_empty_spans_are_dropped():
    assert edits.join_spans([(5, 5), (0, 2), (1, 3)]) == [(0, 3)]


def test_of_one_turn_only_the_last_read_is_kept():
    assert [view.seen.texts["content"] for view in having_seen(text(b"a"), text(b"b"), turn="1").views] == [b"b"]


def test_the_oldest_views_become_one_that_refuses():
    views = having_seen(*(text(bytes([n])) for n in range(20))).views
    assert len(views) == 8 and views[0].seen is None and views[-1].seen.matches(text(bytes([19])))


def test_a_ledger_of_a_later_release_is_not_taken_for_a_damaged_one():
    with pytest.raises(Misuse, match="upgrade stateguard"):
        LedgerEntry.decode(json.dumps({"version": 99}).encode())


def test_without_the_old_text_only_a_whole_read_clears_a_refusal():
    expectation = Expectation.of(Depends(FILE, advice=str), having_seen(text(b"a\n", kept=False)), Moment(2), 3)
    (finding,) = judge(Call("write"), [expectation], [text(b"b\n")], nothing).findings
    assert (finding.code, finding.spans) == ("changed", None)


def shown_of(value, reply):
    return shown_fields.mark(Snapshot.of("value:x", {"value": canonical(value)}), reply).hints["shown"]


def test_a_reply_of_any_type_is_searched_as_its_text():
    assert len(shown_of({"name": "Ada", "pin": "1234"}, KeyError("Ada"))) == 1


def test_no_field_of_a_very_large_value_counts_as_shown_unless_all_do():
    large = {f"key{n}": f"word{n}" for n in range(2001)}
    assert (shown_of(large, "key1: word1"), shown_of(large, large)) == ([], "all")


def test_what_cannot_be_observed_is_never_judged_unchanged():
    with pytest.raises(Unverifiable, match="unreadable"):
        judge(Call("write"), [Expectation(Depends(FILE), None, False)], [Unverifiable("unreadable")], nothing)


@pytest.mark.parametrize(
    ("price", "reply", "is_shown"),
    [(12, "price: 12.00", True), (12.5, "price: 12.50.", True), (12, "price: 1200", False), (12, "price 12.5", False)],
)
def test_a_number_is_shown_in_any_spelling_but_not_as_part_of_another(price, reply, is_shown):
    assert len(shown_of({"price": price}, reply)) == is_shown


def test_an_unnamed_value_is_shown_only_if_no_other_field_has_it():
    assert [len(shown_of({"x": "Ada", "y": other}, "Ada")) for other in ("Bob", "Ada Byron")] == [1, 0]
    assert shown_of({"x": True, "y": 7}, "true, 7") == []
