import tomllib
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stateguard import Misuse
from stateguard_adapters.clients.catalog import CODEX, Location
from stateguard_adapters.clients.editing.toml_document import TomlDocument
from stateguard_adapters.clients.entry import Servers
from stateguard_adapters.clients.proxy_call import ProxyCall
from stateguard_adapters.clients.wrapping import unwrap, wrap

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)
SCALARS = st.sampled_from(
    [
        '"a # ]"',
        "'C:\\x'",
        '"\\"é\\\\"',
        '""',
        "1_0",
        "-inf",
        "true",
        "1979-05-27 07:32:00Z",
        '"""\n[x]\\"""""',
        "'''a\n''''",
    ]
)
SPACE = st.sampled_from(["", " ", "\n", "\n  ", " # note, ]\n"])
ENDS = st.sampled_from(["", "  # note"])


@st.composite
def arrays(draw):
    items = [draw(SPACE) + scalar + draw(SPACE) for scalar in draw(st.lists(SCALARS, max_size=3))]
    return f"[{','.join(items)}{',' if items and draw(st.booleans()) else ''}{draw(SPACE)}]"


@st.composite
def documents(draw):
    """A text with the table `t.a` in one of TOML's three forms, which holds `key` and `list`."""
    key, table = draw(st.sampled_from(["key", '"key"', "'key'"])), draw(st.sampled_from(["a", '"a"', " a "]))
    members = draw(st.permutations([f"{key} = {draw(SCALARS)}", f"list={draw(arrays())}"]))
    lines = draw(
        st.sampled_from(
            [
                [f"[t.{table}]", *members],
                ["[t]", *(f"  {table}.{member}" for member in members), "b = 1"],
                ["[t]", f"{table} = {{ {', '.join(members)} }}"],
            ]
        )
    )
    lines += draw(st.sampled_from([[], [""], ["", "[[other]]", "x = 1", "[[other]]", ""]]))
    return "\n".join(line + draw(ENDS) for line in lines).replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


@SEEDED
@given(documents(), st.text(max_size=5), st.integers(0, 3))
def test_edits_give_the_right_data_and_are_undone_to_the_character(text, word, index):
    document, data = TomlDocument(text), tomllib.loads(text)
    table = data["t"]["a"]
    index = min(index, len(table["list"]))
    spelled = document.spelled(("t", "a", "key"))
    document.insert(("t", "a", "list", index), word)
    document.insert(("t", "a", "new", "inner"), [word])
    document.set(("t", "a", "key"), word)
    document.rename(("t", "a", "key"), "renamed")
    table["list"].insert(index, word)
    data["t"]["a"] = {"list": table["list"], "new": {"inner": [word]}, "renamed": word}
    assert tomllib.loads(document.text) == data

    document = TomlDocument(document.text)
    document.rename(("t", "a", "renamed"), "key")
    document.set(("t", "a", "key"), spelled)
    document.remove(("t", "a", "new"))
    document.remove(("t", "a", "list", index))
    assert document.text == text


def test_a_hidden_table_comes_back_as_it_was_unless_its_value_has_changed():
    text = "[a]\nx = 1\n\n  [a.b] # why\n  c = 'd'\n"
    document = TomlDocument(text)
    document.hide(("a", "b"))
    assert document.get() == {"a": {"x": 1}}
    changed = TomlDocument(document.text)
    document.reveal(("a", "b"), {"c": "d"})
    changed.reveal(("a", "b"), {"c": "e"})
    assert (document.text, changed.get()) == (text, {"a": {"x": 1, "b": {"c": "e"}}})


def test_an_edit_that_would_break_the_text_changes_nothing():
    document = TomlDocument("a = 1\nb = 2\n")
    with pytest.raises(Misuse, match="not valid TOML"):
        document.rename(("a",), "b")
    assert (document.text, document.get()) == ("a = 1\nb = 2\n", {"a": 1, "b": 2})


BLOCKS = [
    '[mcp_servers.a]\ncommand = "a" # one\n',
    '  [mcp_servers.a.env]\nKEY = """\n[mcp_servers.b]\n"""\n\n',
    '# the remote one\n[mcp_servers."b"]\nurl = "https://b.example/mcp"\nbearer_token_env_var = "B"\n',
    '[mcp_servers.b.env_http_headers]\nX-Key = "KEY"\n',
    '[mcp_servers]\nc.command = "c"\nd = { command = "d" }\nc.args = ["x"]\n',
    "[[profiles]]\nn = 1\n",
    "[[profiles]]\n[profiles.more]\nn = 2\n",
]


def wrapped_and_unwrapped(text):
    for change in (lambda entry: wrap(entry, []), lambda entry: unwrap(entry, ProxyCall.of(entry))):
        servers = Servers(Location("config.toml", CODEX), text)
        for entry in servers.entries:
            change(entry)
        yield (text := servers.document.text)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.permutations(BLOCKS), st.sampled_from(["\n", "\r\n"]))
def test_editing_piece_by_piece_gives_what_editing_the_whole_does(blocks, newline):
    text = "".join(blocks).replace("\n", newline)
    with mock.patch("stateguard_adapters.clients.editing.toml_syntax.Outline.cuts", lambda _: []):
        whole = list(wrapped_and_unwrapped(text))
    assert list(wrapped_and_unwrapped(text)) == whole
    assert tomllib.loads(whole[1]) == tomllib.loads(text) != tomllib.loads(whole[0])


def test_ten_times_the_servers_parse_ten_times_the_text():
    def parsed(count):
        with mock.patch("tomllib.loads", wraps=tomllib.loads) as loads:
            list(wrapped_and_unwrapped("".join(f'[mcp_servers.s{n}]\ncommand = "s"\n' for n in range(count))))
        return sum(len(call.args[0]) for call in loads.call_args_list)

    assert 9 < parsed(50) / parsed(5) < 11
