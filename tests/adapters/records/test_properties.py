"""What holds whatever things are called. Every run is seeded."""

import json
import random
import re
import statistics
import string

import pytest

from stateguard import Refusal
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.records import names
from stateguard_adapters.records.calls import operation
from stateguard_adapters.records.judging import fields, moving
from tests.support.toy_server import Agent, ToyServer, named

# Every word that the guard gives a meaning to, since those are the names that could excuse a change.
KNOWN_WORDS = sorted(
    word
    for module in (names, operation, fields, moving)
    for value in vars(module).values()
    if isinstance(value, frozenset)
    for word in value
    if word.isalpha()
)
CHANGES = [
    (3, 4),
    ("one", "two"),
    (True, False),
    ("2026-01-02T03:04:05Z", "2026-02-03T00:00:00Z"),
    ([], ["x"]),
    ("30 days", "7 days"),
]


def agent_of(server):
    return Agent(server, guard=ToolGuard(Rules(), store="memory:", audit=id))


def nonsense(choose):
    return "".join(choose.choice("qxzjvkw") for _ in range(7))


@pytest.mark.parametrize("write", ["delete_order", "pay_order", "close_order", "frobnicate"])
@pytest.mark.parametrize("read", ["get_order", "list_orders"])
def test_a_change_to_any_field_of_the_thing_refuses_an_act_or_a_delete(read, write):
    choose = random.Random(read + write)
    for word in sorted(set(KNOWN_WORDS)):
        name = choose.choice([word, f"{word}_at", f"last_{word}", f"{word}s", f"{choose.choice(KNOWN_WORDS)}_{word}"])
        (old, new), holder = choose.choice(CHANGES), choose.choice([None, None, choose.choice(KNOWN_WORDS)])
        if "id" in (name, holder):
            continue
        server, order = ToyServer(), {"id": 7, holder or name: {name: old} if holder else old}
        server.read(named("get_order", lambda id, order=order: order))
        server.read(named("list_orders", lambda id=None, order=order: [{"id": 6}, order]))
        server.write(named(write, lambda id: None))
        agent = agent_of(server)
        agent.call(read, **({"id": 7} if read == "get_order" else {}))
        (order[holder] if holder else order)[name] = new
        assert agent.refusal(write, id=7), (holder, name, old, new)


READS = {
    "one thing": (lambda rows, key: rows[key], True),
    "a list": (lambda rows, key: list(rows.values()), False),
    "an envelope": (lambda rows, key: {"data": list(rows.values())}, False),
    "a map": (lambda rows, key: rows, False),
    "a text": (lambda rows, key: "\n".join(f"{name}: {value}" for name, value in rows[key].items()), True),
    "a table": (lambda rows, key: "\n".join(",".join(map(str, row.values())) for row in rows.values()), False),
}


@pytest.mark.parametrize("shape", READS)
@pytest.mark.parametrize("keys", [(1, 2, 3), ("APP-1", "APP-2", "APP-3"), ("tea", "jam", "oil")])
def test_with_true_hints_and_nonsense_for_every_name_each_stale_write_is_caught(shape, keys):
    show, takes_a_key = READS[shape]
    for seed in range(20):
        choose = random.Random(seed)
        read, write, asked, given, key_field, *fields = (nonsense(choose) for _ in range(8))
        rows = {key: {key_field: key, **{field: choose.randrange(1, 4) for field in fields}} for key in keys}
        server, key, reads = ToyServer(), choose.choice(keys), [asked] * takes_a_key
        server.functions = {read: lambda rows=rows, key=key, **_: show(rows, key), write: lambda **_: "ok"}
        server.tools = {
            tool: {"annotations": {"readOnlyHint": tool == read}, "inputSchema": {"required": required}}
            for tool, required in ((read, reads), (write, [given]))
        }
        agent, arguments = agent_of(server), {given: key, choose.choice(fields): choose.randrange(1, 4)}
        agent.call(read, **dict.fromkeys(reads, key))
        assert not agent.refusal(write, **arguments), seed
        rows[key][choose.choice(fields)] += 10
        assert agent.refusal(write, **arguments), seed


@pytest.mark.parametrize("seed", range(30))
def test_no_value_from_a_call_that_the_agent_did_not_make_is_in_any_message(seed):
    choose, server, notes = random.Random(seed), ToyServer(), {}

    def value(id):
        return f"of{id}of" + "".join(choose.sample(string.ascii_lowercase, 8))

    def create_note(text):
        id = f"N{len(notes) + 1}X9"
        notes[id] = {"id": id, "text": text, "owner": value(id), "tags": [value(id)]}
        return {"id": id}

    server.read(named("get_note", lambda id: notes[id]))
    server.write(create_note)
    server.write(named("update_note", lambda id, text: notes[id].update(text=text, owner=value(id), tags=[])))
    server.write(named("close_note", lambda id: notes[id].update(owner="")))
    agent, has_read, messages = Agent(server, choose.choice(["", '[server.toy]\ncompare = "fields"'])), set(), 0
    agent.call("create_note", text="First words")
    for _ in range(40):
        id, step = choose.choice([*notes]), choose.choice(["create", "update", "close", "change", "change", "read"])
        if step == "change":
            notes[id][choose.choice(["text", "owner"])] = value(id)
        elif step == "read":
            has_read.add(id)
            agent.call("get_note", id=id)
        else:
            given = {"create": {"text": "My words"}, "update": {"id": id, "text": "Mine"}, "close": {"id": id}}[step]
            try:
                message = json.dumps(agent.call(f"{step}_note", **given)[1:])
            except Refusal as refusal:
                message = f"{refusal} {getattr(refusal, 'changes', '')}"
            messages += "stateguard" in message
            assert set(re.findall(r"of(N\d+X9)of", message)) <= has_read, message
    assert messages


def test_with_sixty_reads_remembered_a_write_repeats_few():
    choose, server = random.Random(0), ToyServer()
    issues = {n: {"id": n, "title": f"Issue {n}", "owner_id": n % 10, "state": "open"} for n in range(1, 41)}
    server.read(named("get_issue", lambda repo, issue_id: issues[issue_id]))
    server.read(named("list_issues", lambda repo, page: list(issues.values())[(page - 1) * 8 : page * 8]))
    server.read(named("get_user", lambda user_id: {"id": user_id}))
    server.read(named("search_issues", lambda repo, query: choose_hits(query)))
    server.write(named("update_issue", lambda repo, issue_id, title: issues[issue_id].update(title=title)))
    server.write(named("close_issue", lambda repo, issue_id: issues[issue_id].update(state="closed")))
    server.write(named("add_comment", lambda repo, issue_id, body: None))

    def choose_hits(query):
        return [issue for number, issue in issues.items() if number % 5 == int(query)]

    agent, plain, asked, counts = agent_of(server), server.ask, set(), []
    reads = [("get_issue", {"repo": "app", "issue_id": n}) for n in issues]
    reads += [("list_issues", {"repo": "app", "page": n}) for n in range(1, 6)]
    reads += [("search_issues", {"repo": "app", "query": str(n)}) for n in range(5)]
    reads += [("get_user", {"user_id": n}) for n in range(10)]
    for tool, arguments in choose.sample(reads, 60):
        agent.call(tool, **arguments)
    server.ask = lambda method, params, timeout=0: asked.add(json.dumps(params)) or plain(method, params)
    for number in choose.sample([*issues], 30):
        tool, more = choose.choice(
            [("update_issue", {"title": "Mine"}), ("close_issue", {}), ("add_comment", {"body": "Hi"})]
        )
        asked.clear()
        assert not agent.refusal(tool, repo="app", issue_id=number, **more)
        counts.append(len(asked) - 1)
    assert statistics.median(counts) <= 6, counts
