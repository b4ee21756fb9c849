"""What a write does, as far as its name and its arguments tell. Where they do not, it is an act: the strictest kind."""

from __future__ import annotations

import re
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from stateguard import limits
from stateguard_adapters.records import names
from stateguard_adapters.records.calls.call import QUERIES, ParsedCall
from stateguard_adapters.records.calls.keys import Key, KeyIndex, keys_of
from stateguard_adapters.records.calls.places import Place, place_of
from stateguard_adapters.records.names import affirmed, described_verb, has, last_word, vocabulary, words
from stateguard_adapters.records.replies.decoding import TEXT
from stateguard_adapters.records.replies.trees import At, Path
from stateguard_adapters.records.values import is_leaf, leaves, spelled, words_in

#: `add` makes a comment or a child, and `extend` adds to a thing's own text.
Effect = Literal["add", "extend", "set", "replace", "delete", "act"]

#: Fields that say where a thing stands.
STATES = vocabulary("state status phase stage locked archived deleted closed merged completed done resolved trash")
DISCUSSION = vocabulary("comment reply reaction discussion thread vote worklog journal")

_RULE_EFFECTS: dict[str, Effect] = {"append": "add", "create": "add"}
_ENDINGS = vocabulary("closed close done complete completed resolved cancelled canceled approved approve rejected paid")
#: To make one of these is an act.
_TRANSACTIONS = vocabulary(
    "payment payout refund charge order purchase booking reservation transfer transaction "
    "shipment deployment release approval review commit merge"
)
#: To make one of these is to send it.
_MESSAGES = vocabulary("reply message email mail sms")
_UPSERTS = re.compile(r"upsert|overwrit|or (?:update|replace)")
_RELATIVE = vocabulary("inc push add append prepend increment")
_OLD_TEXTS = vocabulary("old find search needle original")
#: Names under which a thing keeps its own fields.
_WRAPPERS = vocabulary(
    "metadata meta attribute field property data update change patch set input body payload param spec"
)
_FIELD_NAMERS = vocabulary("field property attribute column key setting path")
#: Arguments that say how or why, and are not stored in the thing.
_MODIFIERS = vocabulary(
    "message reason comment format mode notify force dry timeout sha version etag expected op confirm"
)


class Operation:
    """A write."""

    def __init__(self, call: ParsedCall) -> None:
        self.call = call
        #: Other names of its things, by their folded spelling, as replies have shown them.
        self.aliases: dict[str, Key] = {}

    @cached_property
    def keys(self) -> list[Key]:
        return keys_of(self.call)

    @cached_property
    def required_keys(self) -> list[Key]:
        return [key for key in self.keys if key.is_required and not key.leads_to]

    @cached_property
    def own_keys(self) -> list[Key]:
        """The keys by which it names what it acts on, going by its own names alone."""
        nouns = set(self.call.name.nouns)
        named = [key for key in self.keys if key.is_named and not key.leads_to and (key.is_required or key.is_an_id)]
        return [key for key in named if not key.kinds or key.kinds & nouns] or named

    @cached_property
    def own_ids(self) -> list[Key]:
        """The keys that can only be those of what it acts on: its ids, or else its paths and the like."""
        own = [key for key in self.required_keys if key.is_named and self.is_of_its_own_kind(key)]
        paths = (key for key in own if key.is_rare and not key.kinds and key.name in self.call.values)
        return [key for key in own if key.is_an_id] or list(paths)

    def is_of_its_own_kind(self, key: Key) -> bool:
        """Whether a key is of the kind that the write is named after, as far as either says."""
        nouns = self.call.name.nouns
        return not key.kinds or not nouns or not key.kinds.isdisjoint(nouns)

    @property
    def named_values(self) -> list[Any]:
        """The values by which it may name its things."""
        return [key.value for key in self.own_keys or self.keys][: limits.THINGS_IN_ONE_WRITE]

    @cached_property
    def names_anything(self) -> bool:
        """Whether any argument is named like a key. If none is, each value may be one."""
        return any(key.is_named for key in self.keys)

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @cached_property
    def verb(self) -> str:
        """Its verb. That of a chosen operation does not soften a tool that deletes or acts."""
        verbs = [verb for verb in self.call.name.verbs if verb not in names.LOOKS]
        if not verbs:
            # A description may speak of adding where it overwrites, so it is believed only where that errs safely.
            described = described_verb(self.call.description)
            if last_word(self.call.tool) in DISCUSSION and not self.call.name.verbs:
                return "add"  # as in `issue_comment`
            return described if described in names.SETS | names.DELETES else ""
        if self.call.selector and names.DELETES.intersection(verbs):
            return "delete"
        if verbs[0] in names.ADDS and _MESSAGES.intersection(self.call.name.nouns[-1:]):
            return "send"
        is_either = verbs[0] in names.ADDS and "or" in words(self.call.tool) and len(verbs) > 1
        return "replace" if is_either else verbs[0]

    @cached_property
    def effect(self) -> Effect:
        call, verb = self.call, self.verb
        if declared := call.rule.get("effect"):
            return _RULE_EFFECTS.get(declared, declared)
        if call.statements:
            effects = {statement.effect for statement in call.statements if statement.effect != "read"}
            return effects.pop() if len(effects) == 1 else "replace"
        if verb in names.ADDS:
            return self._effect_of_adding()
        if verb in names.SETS or (self.anchors and verb not in names.DELETES):
            return self._effect_of_setting()
        return "replace" if verb in names.REPLACES else "delete" if verb in names.DELETES else "act"

    @property
    def stays_with_what_it_names(self) -> bool:
        """False for a payment, a deploy or an unknown act, which may rest on anything that the agent has read."""
        return self.effect != "act" or self.verb in names.STEPS | names.SETS

    @property
    def is_a_message(self) -> bool:
        """Whether it only tells someone something, unlike `send_money` or `book_room`."""
        return self.verb == "invite" or (self.verb in names.SENDS and self.has_a_text)

    @property
    def makes_a_transaction(self) -> bool:
        """Whether it makes an order, a payment or the like, of which no key can be given yet."""
        return (self.verb in names.ADDS or not self.verb) and not _TRANSACTIONS.isdisjoint(self.call.name.nouns[-1:])

    @cached_property
    def changes_state(self) -> bool:
        return any(has(step, STATES) for path, _ in self._given for step in path[:3]) or has(self.call.tool, STATES)

    @cached_property
    def anchors(self) -> list[str]:
        """The old texts that it replaces."""
        given = ((words(path[-1]), leaf) for path, leaf in leaves(self.call.arguments) if isinstance(leaf, str))
        ends = _OLD_TEXTS | names.TEXTS | {"string", "str"}
        return [leaf for name, leaf in given if leaf.strip() and name and name[0] in _OLD_TEXTS and name[-1] in ends]

    @cached_property
    def place(self) -> Place | None:
        """The lines, cells or position that it is addressed to."""
        return None if DISCUSSION.intersection(self.call.name.nouns[-1:]) else place_of(self.call)

    @cached_property
    def goes_by_position(self) -> bool:
        """Whether it has a place, or a pointer such as `$.panels[2]`."""
        pointers = (key.text for key in self.keys if last_word(key.name) in _FIELD_NAMERS or key.is_listed)
        return bool(self.place) or any(re.search(r"\[\d+\]|^/.*/\d+(?:/|$)", text) for text in pointers)

    @cached_property
    def said(self) -> set[str]:
        """Every word of the call, names included."""
        given = list(leaves([self.call.arguments, self.call.values]))
        named = {
            word for name in {self.call.tool, *(step for path, _ in given for step in path)} for word in words(name)
        }
        return words_in(" ".join(spelled(leaf) for _, leaf in given)) | named

    @cached_property
    def written_words(self) -> set[str]:
        """The words of the texts that it sends or stores."""
        texts = (leaf for path, leaf in self._given if isinstance(leaf, str) and last_word(path[-1]) in names.TEXTS)
        return words_in(" ".join(texts))

    def sets(self, path: Path) -> bool:
        """Whether it may give a value to this field, or to something that holds it."""
        steps = [step for step in path if last_word(step) not in _WRAPPERS]
        if any(_is_same_field(step, name) for step in steps for name in self._fields):
            return True
        return self.has_a_text and all(last_word(step) in names.TEXTS for step in steps[-1:] or [TEXT])

    def is_placed(self, shown: set[Path]) -> bool:
        """Whether each value that it gives goes to one of the fields that the reads showed."""
        steps = {step for path in shown for step in path}
        holders = {step for path in shown for step in path[:-1]}
        has_a_text = any(not path or last_word(path[-1]) in names.TEXTS for path in shown)

        def is_shown(path: Path) -> bool:
            # An object that the read showed too has the same names in both, also for a field that was empty.
            is_mirrored = len(path) > 1 and path[-2] in holders
            named = (step for step in path if last_word(step) not in _WRAPPERS)
            is_named = any(_is_same_field(step, known) for step in named for known in steps)
            return is_mirrored or is_named or (has_a_text and last_word(path[-1]) in names.TEXTS)

        given = [path for path, leaf in self._given if not isinstance(leaf, bool) and not has(path[-1], _MODIFIERS)]
        is_nested = any(len(path) > 1 and path[-2] in holders for path in given)
        return all(map(is_shown, given)) and (is_nested or any(map(self.sets, shown)))

    @cached_property
    def sets_the_members(self) -> bool:
        """Whether it says which things a collection holds, as `update_room_members(room_id, member_ids)` does."""
        members = [key for key in self.keys if key.is_an_id and key.name.endswith("s") and key.kinds]
        gives_only_ids = bool(members) and all(key.is_an_id for key in self.keys)
        return self.effect in ("set", "replace") and self.call.name.is_plural and gives_only_ids

    def gives_the_list(self, at: At) -> bool:
        """Whether it gives all the rows of a list on the way to a place anew."""
        lists = (
            name for name, rows in self.call.values.items() if isinstance(rows, list) and not all(map(is_leaf, rows))
        )
        return self.effect == "set" and any(
            name == step and isinstance(row, int) for name in lists for step, row in pairwise(at)
        )

    def leaves_alone(self, path: Path) -> bool:
        """Whether the tool has an argument of its own for a field, which this call does not give."""
        unused = (
            name for name in self.call.catalog.parameters(self.call.tool) if self.call.arguments.get(name) is None
        )
        return bool(path) and any(_is_same_field(name, path[-1]) for name in unused)

    def _effect_of_setting(self) -> Effect:
        states = [leaf for path, leaf in self._given if any(has(step, STATES) for step in path[:3])]
        if any(leaf is True or spelled(leaf).lower() in _ENDINGS for leaf in states):
            return "act"
        if self._given and all(any(has(step, _RELATIVE) for step in path[:2]) for path, _ in self._given):
            return "extend"
        # A move from one path to another replaces what is there.
        paths = sum("/" in key.text or "." in key.text for key in self.keys if not key.leads_to)
        return "replace" if self.verb in ("move", "rename") and paths > 1 else "set"

    def _effect_of_adding(self) -> Effect:
        call = self.call
        if not call.selector and _UPSERTS.search(affirmed(call.description[:400])):
            return "replace"
        if _TRANSACTIONS.intersection(call.name.nouns[-1:]):
            return "act"
        is_a_remark = not DISCUSSION.isdisjoint(call.name.nouns[-1:])
        names_it = any(names.names_a_key(name) and words(name)[:1] == call.name.nouns[:1] for name in call.values)
        joins = self.verb == "add" and "to" in words(call.tool) and names_it
        if joins and not is_a_remark and not any(last_word(name) in names.TEXTS for name in call.values):
            return "set"  # as in `add_user_to_group`: both are there already, and one of them changes
        return "extend" if self.verb in ("append", "prepend") and not is_a_remark else "add"

    @cached_property
    def _given(self) -> list[tuple[Path, Any]]:
        """The values that it writes: those that are neither its address nor a filter."""
        call = self.call
        values = {
            name: value for name, value in call.values.items() if not (has(name, QUERIES) or self._is_an_address(name))
        }
        given = [
            (path, leaf)
            for path, leaf in leaves(values)
            if leaf is not None and not (path[1:] and path[-1] in ("id", "_id"))
        ]
        given += [((name,), None) for name, value in values.items() if value in ([], {})]
        # A value can name a field too, as in {"field": "status", "value": "done"} or in a JSON Patch.
        if any(last_word(path[-1]) == "value" or path[-1] == "op" for path, _ in given) and self._pointers:
            given = [(path, leaf) for path, leaf in given if last_word(path[-1]) not in _FIELD_NAMERS | {"value"}]
            given += [(pointer, None) for pointer in self._pointers]
        return given + [((column,), value) for statement in call.statements for column, value in statement.written]

    @cached_property
    def _pointers(self) -> list[Path]:
        """The fields that its values name. A `path` at the top is that of a file."""
        texts = (
            leaf
            for path, leaf in leaves(self.call.values)
            if isinstance(leaf, str) and (word := last_word(path[-1])) in _FIELD_NAMERS and (path[1:] or word != "path")
        )
        return list(filter(None, (tuple(re.findall(r"[^\W\d][\w -]*", text[:200])) for text in texts)))

    def _is_an_address(self, name: str) -> bool:
        call = self.call
        is_plain_id = names.names_an_id(name) and names.kinds_of(name) <= set(call.name.nouns)
        is_shared = name in call.required and name in call.catalog.addresses and last_word(name) not in names.TEXTS
        return is_plain_id or (is_shared and is_leaf(call.values[name])) or name == call.route

    @cached_property
    def _fields(self) -> set[str]:
        """The names of the fields that it sets, by its arguments and by its own name."""
        given = {step.rpartition(".")[2] for path, _ in self._given for step in path if not step.startswith("$")}
        given |= {name for name, value in self.call.values.items() if is_leaf(value) and not names.names_a_key(name)}
        return given - set(self.call.name.nouns[:1]) | set(self.call.name.nouns[1:])

    @cached_property
    def has_a_text(self) -> bool:
        return any(len(path) == 1 and last_word(path[0]) in names.TEXTS - _MODIFIERS for path, _ in self._given)


def _is_same_field(one: str, other: str) -> bool:
    """Whether two names may be those of one field: `new_assignee_ids` and `assignee`, or `desc` and `description`."""
    short, long = sorted(
        (tuple(word for word in words(name) if word not in ("new", "id")) for name in (one, other)),
        key=lambda parts: len("".join(parts)),
    )
    is_abbreviated = len("".join(short)) > 3 and "".join(long).startswith("".join(short))
    return one == other or (bool(short) and (long[: len(short)] == short or is_abbreviated))
