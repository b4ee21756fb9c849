"""Any text that a tool returns can be read as data, and has the same fields when only its digests are kept."""

import json

from stateguard_adapters.mcp.state.fields import fields_of, hidden, hide
from stateguard_adapters.mcp.state.items import named_in
from stateguard_adapters.mcp.state.listings import items_in
from stateguard_adapters.mcp.state.reply import value_of

SEEDS = [
    b"1. Tea (ID: 7)\n   hot\n\n- a: 1\n#2 b\nTotal: 2",
    b'{"records": [{"id": 7, "at": "2026-01-02T03:04:05Z", "tags": []}], "a b": {"1": null}}',
    b'Found 2:\n```json\n[{"id": 1e400}, {"id": "\\ud800"}]\n```\ntook 12 ms, as of 12:00:01',
    b"[{'id': 1, 'done': True, 'more': (1, 2)}]",
]


def one_input(data: bytes) -> None:
    text = data.decode(errors="replace")
    value = [value_of({"blocks": [text]}), items_in(text)]
    stored = hidden(json.loads(json.dumps(hide(value))))
    one, other = ({name: field.digest for name, field in fields_of(side).items()} for side in (value, stored))
    assert one and one == other
    assert named_in(value) == named_in(stored)


if __name__ == "__main__":
    import sys

    import atheris

    atheris.instrument_all()
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
