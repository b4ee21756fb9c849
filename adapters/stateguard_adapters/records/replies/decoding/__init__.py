"""Decode: turn the text of a reply into a tree of dicts, lists and leaves.

Text that is not data becomes an outline, whose special keys are below. No decoder may drop a word, since a change in
that word would go unseen. None builds an object, and each is bounded in size and depth.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from stateguard import limits
from stateguard_adapters.records.replies.decoding.data import as_data, as_yaml, is_shallow
from stateguard_adapters.records.replies.decoding.outline import ITEMS, KEYS, PLACE, RAW, TEXT, outline, titled
from stateguard_adapters.records.replies.decoding.tables import with_rows

__all__ = ["ITEMS", "KEYS", "PLACE", "RAW", "TEXT", "Decoder", "decode", "decode_argument"]

#: Given a text, its tree; or None to leave it to the next decoder.
Decoder = Callable[[str], Any]

# Some servers mark outside text with a tag that is new in each reply.
_FENCED = re.compile(r"<([a-z_-]{1,40}[0-9a-f-]{12,40})>\n(.*)\n</\1>\n?", re.DOTALL)


def decode(blocks: Sequence[Any], decoders: Sequence[Decoder] = ()) -> Any:
    """One tree for the blocks of a reply. A block that is not text is data already."""
    trees = [with_rows(_decode(block, decoders) if isinstance(block, str) else block) for block in blocks]
    if len(trees) == 1:
        return trees[0]
    return [titled(tree) if isinstance(tree, dict) and RAW in tree else tree for tree in trees]


def decode_argument(text: str) -> Any:
    """The data that an argument spells in JSON or YAML; or None."""
    found = as_data(text.strip())
    return as_yaml(text) if found is None and len(text) <= limits.DECODED_CHARACTERS else found


def _decode(text: str, decoders: Sequence[Decoder]) -> Any:
    if fenced := _FENCED.fullmatch(text):
        text = fenced[2]
    if (found := as_data(text.strip())) is not None:
        return found
    if len(text) > limits.DECODED_CHARACTERS:
        return text
    for decoder in decoders:
        try:
            found = decoder(text)
        except Exception:  # another package's fault costs precision, never the comparison
            continue
        if found is not None and is_shallow(found):
            return found
    if (found := as_yaml(text)) is not None:
        return {ITEMS: [with_rows(found, 0)], RAW: text}
    return {**outline(text), RAW: text} if text.strip() else text
