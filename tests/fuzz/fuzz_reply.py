"""Any text that a tool returns can be decoded, and a word that is added to it is always a difference."""

import json

from stateguard_adapters.records.calls.statements import parse
from stateguard_adapters.records.replies.decoding import decode, decode_argument
from stateguard_adapters.records.replies.differences import differences
from stateguard_adapters.records.replies.digests import hide

SEEDS = [
    b"1. Tea (ID: 7)\n   hot\n\n- a: 1\n#2 b\nTotal: 2",
    b'{"records": [{"id": 7, "at": "2026-01-02T03:04:05Z", "tags": []}], "a b": {"1": null}}',
    b'Found 2:\n```json\n[{"id": 1e400}, {"id": "\\ud800"}]\n```\ntook 12 ms, as of 12:00:01',
    b"[{'id': 1, 'done': True, 'more': (1, 2)}]",
    b"# Pods\nNAME   AGE\nweb    2s\n\n| a | b |\n|---|---|\n| 1 | 2 |\n---\na,b\n1,2\n",
    b"kind: Pod\nmetadata:\n  name: web\n  labels: {app: web}\n",
    b"UPDATE orders SET total = total + 1 WHERE id IN (1, 2) AND status = 'draft'",
]


def one_input(data: bytes) -> None:
    text = data.decode(errors="replace")
    tree = decode([text])
    json.dumps([tree, hide(tree), decode_argument(text)])
    assert differences(tree, decode([text + "\nzebra"]))
    assert parse(text)
