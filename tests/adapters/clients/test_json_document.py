import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard import Misuse
from stateguard_adapters.clients.editing.document import Spelled
from stateguard_adapters.clients.editing.json_document import JsonDocument

SEEDED = settings(derandomize=True, deadline=None, max_examples=300, database=None)
TRIVIA = st.lists(
    st.sampled_from([" ", "\t", "\n", "\r\n", "\n  ", "\r", '// note, "é" ]\n', "/* note */", "/* note\n // } */"]),
    max_size=3,
).map("".join)
SCALARS = st.sampled_from(["1.50", "-0", "1E3", "true", "null", '""', '"http://a/*b*/"', '"\\u00e9\\/"', '"日本"'])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def containers(draw, depth=2):
    """A text, and the data that it stands for."""
    is_object, parts, data = draw(st.booleans()), [], {}
    for key in draw(st.lists(st.sampled_from("abcé"), unique=True, max_size=3)):
        if depth and draw(st.booleans()):
            text, data[key] = draw(containers(depth - 1))
        else:
            text = draw(SCALARS)
            data[key] = json.loads(text)
        parts.append(draw(TRIVIA) + (f'"{key}":{draw(st.sampled_from(["", " "]))}' * is_object) + text + draw(TRIVIA))
    inside = ",".join(parts) + ("," if parts and draw(st.booleans()) else "") + draw(TRIVIA)
    return (f"{{{inside}}}", data) if is_object else (f"[{inside}]", list(data.values()))


def draw_container(draw, data):
    path = ()
    while True:
        steps = data.items() if isinstance(data, dict) else enumerate(data)
        inner = [step for step, value in steps if isinstance(value, dict | list)]
        if (step := draw(st.sampled_from([None, *inner]))) is None:
            return path, data
        path, data = (*path, step), data[step]


@SEEDED
@given(containers(), TRIVIA, TRIVIA)
def test_a_document_that_is_not_edited_keeps_its_text_and_reads_right(sample, before, after):
    text = before + sample[0] + after
    document = JsonDocument(text)
    assert (document.text, document.get()) == (text, sample[1])


@SEEDED
@given(containers(), st.lists(VALUES, min_size=1, max_size=3), st.data())
def test_removing_what_was_inserted_gives_back_the_text(sample, values, choices):
    text, data = sample
    document, added = JsonDocument(text), []
    for number, value in enumerate(values):
        path, container = draw_container(choices.draw, data)
        if isinstance(container, dict):
            step = f"new{number}"
            container[step] = copy.deepcopy(value)
        else:
            step = choices.draw(st.integers(0, len(container)))
            container.insert(step, copy.deepcopy(value))
        document.insert((*path, step), value)
        added.append((*path, step))
        assert JsonDocument(document.text).get() == data
    for path in reversed(added):
        document = JsonDocument(document.text)
        document.remove(path)
    assert document.text == text


@SEEDED
@given(containers(), st.data())
def test_removing_any_item_keeps_the_other_values_and_comments(sample, choices):
    text, data = sample
    path, container = draw_container(choices.draw, data)
    document = JsonDocument(text)
    while container:
        step = choices.draw(st.sampled_from(list(container if isinstance(container, dict) else range(len(container)))))
        notes = document.text.count("note") - document.spelled((*path, step)).text.count("note")
        document.remove((*path, step))
        del container[step]
        assert JsonDocument(document.text).get() == data
        assert document.text.count("note") == notes


@SEEDED
@given(containers(), st.data())
def test_a_text_that_is_cut_short_is_refused_with_a_line(sample, choices):
    with pytest.raises(Misuse, match=r"^a\.json: line \d+, column \d+: "):
        JsonDocument(sample[0][: choices.draw(st.integers(1, len(sample[0]) - 1))], "a.json")


@pytest.mark.parametrize(
    ("before", "path", "value", "after"),
    [
        ("", ("a",), 1, '{\n  "a": 1\n}\n'),
        ("// mine", ("a",), 1, '// mine\n{\n  "a": 1\n}\n'),
        ("{}\r\n", ("a", "b"), ["é"], '{\r\n  "a": {\r\n    "b": ["é"]\r\n  }\r\n}\r\n'),
        ('{"a":1}', ("b",), {"c": [1, 2]}, '{"a":1,"b":{"c":[1,2]}}'),
        ('{\n\t"a": 1.50 // why\n}', ("b",), [{}], '{\n\t"a": 1.50, // why\n\t"b": [\n\t\t{}\n\t]\n}'),
        ('{\n    "a": 1,\n}', ("b",), 2, '{\n    "a": 1,\n    "b": 2,\n}'),
        ("[\n  // about one\n  1\n]", (0,), 0, "[\n  0,\n  // about one\n  1\n]"),
        ('{\n  "a": []\n}', ("a", 0), "x", '{\n  "a": ["x"]\n}'),
        ("[]", (0,), "\udc80", '["\\udc80"]'),
    ],
)
def test_what_is_inserted_takes_the_style_of_its_neighbours(before, path, value, after):
    document = JsonDocument(before)
    document.insert(path, value)
    assert document.text == after


def test_a_value_can_be_moved_and_renamed_with_its_spelling():
    document = JsonDocument('{"a" /* x */ : "\\u00e9", "b": [1e3]}')
    document.append(("b",), document.spelled(("a",)))
    document.set(("a",), Spelled("0.10"))
    document.rename(("a",), "c")
    assert document.text == '{"c" /* x */ : 0.10, "b": [1e3, "\\u00e9"]}'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": {\n"b": 1', "line 3, column 7: the file is cut short: expected `,` or `}`"),
        ('{"a": "b', "cut short inside a string"),
        ('{"a": "b\n"}', "line 1, column 9: the string is not closed"),
        ('{"a": "C:\\Users"}', "as in a Windows path"),
        ('{"a": 1\n"b": 2}', "line 2, column 1: expected `,` or `}`"),
        ("{\u201ca\u201d: 1}", "straight double quotes"),
        ('{"a":\u00a01}', "found '\\u00a0'"),
        ("{} /* open", "never closed"),
        ("{}\n{}", "line 2, column 1: expected the end of the file"),
        ("[1,,2]", "expected a value"),
        ("[NaN]", "expected a value"),
        ("[" * 5000, "nested more than 100"),
    ],
)
def test_a_broken_text_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(Misuse, match=re.escape(message)):
        JsonDocument(text)


def test_a_repeated_key_is_refused_where_it_matters():
    document = JsonDocument('{"//": "one", "//": "two", "a": {"b": 1,\n"\\u0062": 2}, "c": 3}')
    assert document.get(("c",)) == 3
    for step in (lambda: document.get(("a",)), lambda: document.set(("a", "b"), 0)):
        with pytest.raises(Misuse, match=r"line 2: the key .* stands twice"):
            step()


def test_an_edit_below_a_value_of_the_wrong_type_is_refused():
    document = JsonDocument('{"hooks": []}')
    with pytest.raises(Misuse, match="hooks should be an object"):
        document.append(("hooks", "Stop"), {})
    assert document.text == '{"hooks": []}'
