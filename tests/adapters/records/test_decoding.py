"""Reading replies as data."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard_adapters.mcp.state.reply import reply_of
from stateguard_adapters.records.replies.decoding import decode, decode_argument
from stateguard_adapters.records.replies.differences import blend, differences
from stateguard_adapters.records.replies.digests import hide, reveal
from stateguard_adapters.records.replies.reply import tree_of
from stateguard_adapters.records.replies.trees import fields_of, text_of
from tests.fuzz.fuzz_reply import one_input

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
texts = st.text(max_size=8) | st.sampled_from(["at 12:00:01 or 1798180879", "id", "a.b", "[]", "12:00:01"])
values = st.recursive(
    st.integers() | texts.filter(bool),
    lambda inner: st.lists(inner, min_size=1, max_size=3) | st.dictionaries(texts, inner, min_size=1, max_size=3),
    max_leaves=10,
)
documents = st.dictionaries(texts, values, min_size=1, max_size=3)

TWO_ROWS = {
    "JSON": '[{"sku": "A-1", "price": "3"}, {"sku": "B-2", "price": "4"}]',
    "headings and rows": '{"data": {"columns": ["sku", "price"], "rows": [["A-1", "3"], ["B-2", "4"]]}}',
    "Python": "Rows: [{'sku': 'A-1', 'price': '3'}, {'sku': 'B-2', 'price': '4'}]",
    "YAML": "# Rows\n- sku: A-1\n  price: 3\n- sku: B-2\n  price: 4\n",
    "Markdown": "Two rows:\n\n| sku | price |\n|---|--:|\n| A-1 | 3 |\n| B-2 | 4 |\n",
    "a box": "+-----+-------+\n| sku | price |\n+-----+-------+\n| A-1 | 3     |\n| B-2 | 4     |\n+-----+-------+",
    "ruled columns": "sku  price\n---  -----\nA-1  3\nB-2  4",
    "CSV": 'sku,price\r\nA-1,3\r\n"B-2",4\r\n',
    "tabs": "sku\tprice\nA-1\t3\nB-2\t4",
    "fields": "sku: A-1\nprice: 3\n\nsku: B-2\nprice: 4",
    "sections": "## Tea\n- **sku**: A-1\n- **price:** 3\n## Jam\n- **sku**: B-2\n- **price:** 4",
}


@pytest.mark.parametrize("form", TWO_ROWS)
def test_each_form_gives_the_same_fields(form):
    fields = {path[-1:]: values for path, values in fields_of(decode([TWO_ROWS[form]])).items()}
    assert (fields["sku",], fields["price",]) == (["A-1", "B-2"], ["3", "4"])


def test_a_column_of_fixed_width_may_hold_spaces_or_nothing():
    text = "NAME   LAST SEEN   NOTE\nweb    2 days      \ndb                 the old one"
    assert fields_of(decode([text])) == {
        ("NAME",): ["web", "db"],
        ("LAST SEEN",): ["2 days"],
        ("NOTE",): ["the old one"],
    }


@pytest.mark.parametrize(
    "text",
    [
        "a:\n  b: !!python/object/apply:os.getcwd []\n",
        "a:\n  b: &x [1, 1]\n  c: &y [*x, *x]\n  d: [*y, *y]\n",
        "a:\n  b: " + "[" * 5000 + "]" * 5000,
        "task:\n  title: fix #7\n",
    ],
    ids=["a tag", "aliases", "depth", "a comment"],
)
def test_yaml_that_would_build_an_object_multiply_or_lose_words_is_left_as_text(text):
    assert decode_argument(text) is None
    one_input(text.encode())


def test_deep_nesting_and_a_long_text_are_compared_as_text():
    for depth in (100, 100_000):
        text = '{"a":' * depth + "1" + "}" * depth
        assert text_of(decode([text])) == text
    assert decode([text := "a: 1\n" * 200_000]) == text


def test_a_decoder_of_another_package_comes_first_and_its_fault_costs_nothing():
    assert decode(["a=1"], [lambda text: 1 / 0, lambda text: None, lambda text: {"a": text[2:]}]) == {"a": "1"}


def test_text_beside_structured_content_counts_unless_it_repeats_that():
    def tree(text):
        return tree_of(reply_of({"result": {"structuredContent": {"id": 1}, "content": [{"text": text}]}}).body)

    assert tree('{\n"id": 1}') == {"id": 1}
    assert differences(tree("Draft"), tree("Signed"))


@quick
@given(documents, st.sampled_from([None, 2]))
def test_json_is_found_in_a_text_alone_or_among_prose(document, indent):
    text = json.dumps(document, indent=indent)
    assert decode([text]) == tree_of({"structured": {"result": text}}) == document
    assert fields_of(document).items() <= fields_of(decode([f"Here: {text}\nThat is all."])).items()


@quick
@given(documents)
def test_digests_alone_are_enough_to_find_that_nothing_differs(value):
    assert not differences(reveal(json.loads(json.dumps(hide(value))), value), value)


@quick
@given(documents, documents)
def test_taking_every_difference_gives_the_new_tree_and_taking_none_the_old(old, new):
    assert not differences(blend(old, new, lambda difference: True), new)
    assert not differences(blend(old, new, lambda difference: False), old)


@quick
@given(documents, texts, st.integers())
def test_any_new_leaf_is_a_difference(document, key, number):
    assert differences(document, {**document, key: [document.get(key), number]})


@quick
@given(st.text("[]{}\"':,|#-= \t\n1aB\\", max_size=60))
def test_any_text_can_be_read(text):
    one_input(text.encode())
