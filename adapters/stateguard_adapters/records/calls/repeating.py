"""The one test for whether the guard may repeat a call. A repeat must change nothing and cost nothing."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.call import QUERIES, ParsedCall
from stateguard_adapters.records.calls.catalog import RESOURCE
from stateguard_adapters.records.names import affirmed, described_verb, has, last_word, tool_name, vocabulary, words
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.values import is_leaf

#: Verbs that are never a noun in a tool's name, as `merge` is in `merge_request_list`.
_PLAIN_WRITES = vocabulary(
    "create add insert append update edit modify set delete remove drop clear write put save replace upsert mark"
)
#: Looks that can be nouns, as in `list_add_item`.
_ALSO_NOUNS = vocabulary("list view search query count head tail preview display")
#: Verbs that say nothing against a server's word that a tool only reads.
_NEUTRAL = vocabulary("run execute return format")
_FACTS = vocabulary("info detail stat statistic exist")
_USES_UP = vocabulary("next pop dequeue consume receive poll claim random generate")
_CHANGING_FLAGS = vocabulary("mark ack acknowledge consume delete remove clear create save download")
_CREDENTIALS = vocabulary("otp totp mfa nonce credential password token")
_SECRETS = _CREDENTIALS | vocabulary("secret passphrase")
_DESTINATIONS = vocabulary("output out dest destination save download local export")
_PLACES = vocabulary("path file filename dir directory folder to")
_APPROVALS = vocabulary("approval interaction")

_CHANGES = re.compile(
    r"\bmark(?:s|ed|ing)?\b[^.]{0,60}\bas (?:\w+ )?(?:read|seen|viewed)"
    r"|\b(?:saves?|writes?|downloads?|stores?)\b[^.]{0,40}\b(?:to (?:a |the )?(?:disk|local|file)|locally)"
    r"|\b(?:sets?|switch(?:es)?|changes?|makes?|becomes?) (?:\w+ ){0,3}(?:active|current)\b"
    r"|\bsince (?:the |your |its )?(?:last|previous) (?:call|fetch|poll|read|check)\b"
    r"|\b(?:consumes?|dequeues?|pops?) (?:the|an?|one|it|them|each|messages?)\b"
    r"|\b(?:and|then|also|will) (?:\w+ )?(?:remove|delete|clear|reset|advance)s?\b"
)
# These are common in advice on how to use a tool, so they count only where the server vouches for nothing.
_MAY_CHANGE = re.compile(
    r"\b(?:and|then|or|also|will) (?:\w+ )?(?:create|increment|update|save|write|lock|claim|acknowledge)s?\b"
    r"|\bconsumer|\bpub.?sub|\b(?:pending|new|queued) (?:\S+ )?(?:message|output)s?\b|\bfrom (?:\w+ ){1,2}queue\b"
)
_ADVICE = re.compile(r"(?<=[.\n])[ *-]{0,6}(?:use|useful|call this|you can|you should|after that|then)\b[^.\n]*")
# In a language other than SQL, such as GraphQL, Cypher or SPARQL.
_WRITING_CLAUSE = re.compile(
    r"\A\s*mutation\b\s*\w*\s*[{(]|\b(?:CREATE|MERGE|SET|DELETE|REMOVE|DROP|INSERT|UPDATE|UPSERT)\s+[\w({]"
    r"|(?is:\A\s*(?:(?:create|merge)\s*\(|match\s*\(.{0,2000}\b(?:set|delete|remove|create|merge)\b))"
)
_CREDENTIAL = "it hands out a credential"
_ONE_TIME = re.compile(r"\b(?:one[- ]time|single[- ]use)\b")
_PRICED = re.compile(
    r"\b(?:costs?|uses|spends|charges)\b[^.]{0,24}(?:\bcredits?\b|[$€£]\d)"
    r"|\b(?:billed|charged|paid) (?:per|for each|by the) (?:call|request|query|use)"
)


class Kind(NamedTuple):
    """What a call is to the guard.

    - `read`: its reply is remembered, and it may be repeated.
    - `look`: it only reads, and must not be repeated.
    - `touch`: it is meant as a read but changes something, so it is neither repeated nor refused.
    - `write`: anything else.
    """

    role: Literal["read", "look", "touch", "write"]
    #: Why it is not repeated, for `lint`.
    why: str = ""


READ, WRITE = Kind("read"), Kind("write")
_kinds: WeakKeyDictionary[ParsedCall, Kind] = WeakKeyDictionary()


def kind_of(call: ParsedCall) -> Kind:
    if (kind := _kinds.get(call)) is None:
        kind = _kinds[call] = _kind_of(call)
    return kind


def _kind_of(call: ParsedCall) -> Kind:
    if _writes_by_query(call):
        return WRITE
    if call.selector or call.route or call.statements or call.tool not in call.catalog.tools:
        kind = _kind_by_name(call)
    else:  # its arguments do not say what it does, so this is the same for each call of the tool
        kind = call.catalog.keep((_kind_by_name, call.tool), lambda: _kind_by_name(call))
    is_doubted = kind.role in ("read", "look") and not _is_ruled_on(call)
    return Kind("touch", objection) if is_doubted and (objection := _changing_argument(call)) else kind


def _is_ruled_on(call: ParsedCall) -> bool:
    """Whether the protocol or a rule has said if it may be repeated."""
    return call.tool == RESOURCE or "read_only" in call.rule or "replay" in call.rule


def _kind_by_name(call: ParsedCall) -> Kind:
    """Going by its rule, its mark, its name and its description."""
    rule, catalog = call.rule, call.catalog
    is_marked = catalog.hint(call.tool) is True
    if not rule.get("read_only", call.tool == RESOURCE or is_marked or _looks(call)):
        return WRITE
    if not rule.get("replay", True):
        return Kind("look", "a rule says replay = false")
    if call.tool != RESOURCE and call.tool not in catalog.tools:
        return Kind("look", "it is not among the approved tools")
    return READ if _is_ruled_on(call) else _kind_of_a_look(call, is_marked)


def _kind_of_a_look(call: ParsedCall, is_marked: bool) -> Kind:
    """Its mark or its name says that it looks, and no rule speaks for it."""
    catalog = call.catalog
    if objection := _side_effect(call, is_marked):
        return Kind("touch", objection)
    if objection := _cost(call):
        return Kind("look", objection)
    if is_marked or (call.statements and catalog.repeats_queries):
        return READ
    # A hint is about the whole tool, and says nothing of one operation among several.
    if call.selector is None and catalog.hint(call.tool) is False:
        return Kind("touch", "the server marks it as changing something")
    if not catalog.assumes_reads:
        return Kind("look", "it is not marked as read-only, and --no-assume-reads is on")
    return READ


def may_repeat(call: ParsedCall) -> bool:
    return kind_of(call).role == "read"


def handles_secrets(call: ParsedCall) -> bool:
    """Whether its arguments or its reply may hold a secret, which must then be neither shown nor stored."""
    return (
        has(call.tool, _SECRETS)
        or any(last_word(noun) in _SECRETS for noun in call.name.nouns)
        or any(isinstance(value, str) and value.casefold() == "secret" for value in call.arguments.values())
    )


def hands_out_a_handle(call: ParsedCall, reply: Reply) -> bool:
    """Whether a reply holds a new session or the like for other tools to take. Each repeat would open one more."""
    if "read_only" in call.rule or not call.catalog.takes_handles or reply.error is not None:
        return False
    tree = call.catalog.tree_of(call.tool, reply.body)
    if not isinstance(tree, dict) or "id" in tree:  # a record may refer to a session, or have a handle for a name
        return False
    new = (name for name, value in tree.items() if isinstance(value, str) and value not in call.arguments.values())
    return any(has(name, names.HANDLES) and name in call.catalog.requiring for name in new)


def _looks(call: ParsedCall) -> bool:
    """Whether its name, or else its description, says that it looks."""
    if call.statements:
        return names.ADDS.isdisjoint(call.name.verbs) and not _PLAIN_WRITES.intersection(call.name.verbs)
    verbs, described = call.name.verbs, described_verb(call.description)
    if call.selector or call.route:
        return verbs[0] in names.LOOKS and _PLAIN_WRITES.isdisjoint(verbs)
    if not verbs:
        says_otherwise = call.catalog.hint(call.tool) is False or call.catalog.hint(call.tool, "destructiveHint")
        is_named_as_facts = last_word(call.tool) in _FACTS and not described
        return (described in names.LOOKS or is_named_as_facts) and not says_otherwise
    if _does_more(call) or (described in _PLAIN_WRITES | names.OPENS and verbs[0] in _ALSO_NOUNS | names.WRITES):
        return False
    if verbs[0] in names.LOOKS:
        # On a server that has lists, `watch_list` is no listing.
        is_a_noun = verbs[0] in call.catalog.nouns and words(call.tool)[-1] == verbs[0] and bool(call.name.nouns)
        return described in names.LOOKS if is_a_noun else described not in _PLAIN_WRITES
    return described in names.LOOKS and not names.LOOKS.isdisjoint(verbs) and _PLAIN_WRITES.isdisjoint(verbs)


def _does_more(call: ParsedCall) -> bool:
    """Whether its name holds a second action, as `find_and_flag`, `get_or_create` and `list_add_item` do."""
    verbs, parts = tool_name(call.tool).verbs, words(call.tool)
    for index, (joint, word) in enumerate(pairwise(parts)):
        # After a noun comes another noun, as in `get_story_or_task`, unless that is a known verb.
        follows_a_noun = index > 0 and parts[index - 1] not in verbs and word not in names.WRITES
        is_a_thing = follows_a_noun and (
            joint == "or" or call.name.is_plural or sum(word in words(tool) for tool in call.catalog.tools) > 1
        )
        if joint in ("and", "or") and not (is_a_thing or word in names.LOOKS):
            return True
    return bool(verbs) and verbs[0] in _ALSO_NOUNS and not _PLAIN_WRITES.isdisjoint(verbs)


def _side_effect(call: ParsedCall, is_marked: bool) -> str:
    """What says that a call changes something, whatever it is marked as."""
    verbs = call.name.verbs
    has_a_telling_verb = not call.statements and verbs and verbs[0] not in _NEUTRAL
    if has_a_telling_verb and (names.LOOKS.isdisjoint(verbs) or verbs[0] in _PLAIN_WRITES):
        return f"its name says that it may {verbs[0]} something"
    if not call.selector and (described := described_verb(call.description)) in names.OPENS - {"use"}:
        return f"its description says that it may {described} something"
    if word := next((word for word in (*words(call.tool), *call.name.nouns) if word in _USES_UP), ""):
        return f"'{word}' in its name says that it may use something up"
    if not is_marked and "unread" in words(call.tool):
        return "'unread' in its name says that it may mark what it shows as read"
    if not call.selector and (change := _described_change(call.description, is_marked)):
        return f"its description says '{change}'"
    return ""


def _changing_argument(call: ParsedCall) -> str:
    defaults = {name: schema.get("default") for name, schema in call.catalog.parameters(call.tool).items()}
    for name, value in (dict.fromkeys(call.required) | defaults | call.arguments).items():
        if value is True and words(name)[:1] and words(name)[0] in _CHANGING_FLAGS:
            return f"its argument '{name}' asks for a change"
        if (name in call.required or (isinstance(value, str) and value)) and _names_a_destination(name):
            return f"its argument '{name}' names a place to write"
    return ""


@lru_cache(maxsize=256)
def _described_change(description: str, is_marked: bool) -> str:
    said = affirmed(description[:1000])
    found = _CHANGES.search(said) or (None if is_marked else _MAY_CHANGE.search(_ADVICE.sub("", said)))
    return found[0] if found else ""


@lru_cache(maxsize=256)
def _described_cost(description: str) -> str:
    said = affirmed(description[:1000])
    return _CREDENTIAL if _ONE_TIME.search(said) else "each call is paid for" if _PRICED.search(said) else ""


def _names_a_destination(name: str) -> bool:
    return len(words(name)) > 1 and words(name)[0] in _DESTINATIONS and last_word(name) in _PLACES


def _cost(call: ParsedCall) -> str:
    """What says that a repeat would cost something, although it changes nothing."""
    if not _CREDENTIALS.isdisjoint(call.name.nouns[-1:]) or "otp" in words(call.tool):
        return _CREDENTIAL
    if cost := _described_cost(call.description):
        return cost
    meta = call.catalog.tools[call.tool].get("_meta")
    if isinstance(meta, dict) and any(value is True and has(name, _APPROVALS) for name, value in meta.items()):
        return "it needs approval"
    return ""


def _writes_by_query(call: ParsedCall) -> bool:
    if any(statement.effect != "read" for statement in call.statements):
        return True
    queries = (value for name, value in call.arguments.items() if isinstance(value, str) and has(name, QUERIES))
    if not call.statements and any(_WRITING_CLAUSE.search(re.sub(r"'[^']*'|\"[^\"]*\"", "", text)) for text in queries):
        return True
    nested = [value for value in call.arguments.values() if not is_leaf(value) or "$" in str(value)[:4096]]
    return bool(nested) and re.search(r"\$(?:merge|out)\b", str(nested)) is not None
