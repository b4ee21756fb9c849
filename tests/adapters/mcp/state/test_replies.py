"""Reading replies as data."""

import json
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard_adapters.mcp.state import fields
from stateguard_adapters.mcp.state.fields import STAMP, fields_of, hidden, hide
from stateguard_adapters.mcp.state.items import named_in
from stateguard_adapters.mcp.state.reply import value_of
from tests.fuzz.fuzz_reply import one_input

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
texts = st.text(max_size=8) | st.sampled_from(["at 12:00:01 or 1798180879", "id", "a.b", "[]", "12:00:01"])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=10,
)
documents = st.dictionaries(texts, values, min_size=1, max_size=3)


def digests(value):
    return {name: field.digest for name, field in fields_of(value).items()}


@quick
@given(st.from_regex(STAMP, fullmatch=True, alphabet="079afAF:-.,+TZ ms") | st.just("\u0663 ms"))
def test_the_quick_look_for_stamps_misses_none_that_the_search_finds(stamp):
    with mock.patch.object(fields, "_may_hold_a_stamp", return_value=True):
        searched = digests(f"took {stamp} in all")
    assert len(searched) == 2
    assert digests(f"took {stamp} in all") == searched


@quick
@given(documents, st.sampled_from([None, 2]))
def test_json_is_found_in_a_text_alone_or_among_prose(document, indent):
    text = json.dumps(document, indent=indent)
    assert value_of({"blocks": [text]}) == value_of({"structured": {"result": text}}) == document
    assert value_of({"blocks": [f"Here: {text}\nThat is all."]}) == ["Here: ", document, "\nThat is all."]


@quick
@given(values)
def test_digests_alone_give_the_same_fields_and_names(value):
    stored = hidden(json.loads(json.dumps(hide(value))))
    assert digests(stored) == digests(value)
    assert named_in(stored) == named_in(value)


@quick
@given(documents, texts, st.integers())
def test_any_new_leaf_changes_the_fields(document, key, number):
    assert digests({**document, key: [document.get(key), number]}) != digests(document)


def test_where_a_value_stands_counts():
    assert digests([[1], [2, 3]]) != digests([[1, 2], [3]])
    assert digests({"a b": 1, "c d": 2}) != digests({"a b": 2, "c d": 1})
    assert digests([{"x": 1}, {}]) != digests([{}, {"x": 1}])


@quick
@given(st.text("[]{}\"':, \n1a\\", max_size=40))
def test_any_text_can_be_read(text):
    one_input(text.encode())


def test_deep_nesting_stays_text():
    for depth in (100, 100_000):
        text = '{"a":' * depth + "1" + "}" * depth
        assert value_of({"blocks": [text]}) == text
