"""Dependencies on reads that rules declare."""

import itertools

import pytest

from stateguard import Misuse
from stateguard.tools import Rules
from tests.support.toy_server import Agent, ToyServer, record_server


def rule(depends, tool="write_record"):
    return f'[[rule]]\ntool = "{tool}"\ndepends = [{{ {depends} }}]\n'


@pytest.fixture
def shop():
    """Names from which nothing could be inferred."""
    server = ToyServer()
    prices = server.prices = {"tea": {"net": 3, "meta": {"seen": 0}}, "jam": {"net": 4, "meta": {"seen": 0}}}

    @server.read
    def quote(what, currency="EUR"):
        return {"currency": currency, **prices[what]}

    @server.write
    def buy(lines):
        pass

    return server


@pytest.mark.parametrize("settings", ["", "keep_content = false\n"])
def test_arguments_correspond_as_the_rule_says(shop, settings):
    agent = Agent(shop, settings + rule('read = "quote", args = { what = "lines[].product" }, effect = "use"', "buy"))
    agent.call("quote", what="tea", currency="USD")
    agent.call("quote", what="jam")
    shop.prices["tea"]["net"] = 30
    assert not agent.refusal("buy", lines=[{"product": "jam"}])
    refusal = agent.refusal("buy", lines=[{"product": "jam"}, {"product": "tea"}])
    assert 'Call quote with {"what": "tea", "currency": "USD"}' in refusal
    assert "'lines[].product' is missing" in agent.refusal("buy", lines=[{}])
    assert not agent.refusal("buy", lines=[])


@pytest.mark.parametrize(
    "rules",
    [
        rule('read = "quote", args = { what = "lines[]" }, ignore = ["meta.seen"]', "buy"),
        rule('read = "quote", args = { what = "lines[]" }, ignore = ["m*"]', "buy"),
        rule('read = "quote", args = { what = "lines[]" }, only = ["net"]', "buy"),
        rule('read = "quote", args = { what = "lines[]" }', "buy") + '[[rule]]\ntool = "quote"\nignore = ["meta"]',
    ],
)
def test_parts_of_json_in_a_text_can_be_ignored(shop, rules):
    agent = Agent(shop, rules)
    agent.call("quote", what="tea")
    shop.prices["tea"]["meta"]["seen"] += 1
    assert not agent.refusal("buy", lines=["tea"])
    shop.prices["tea"]["net"] += 1
    assert "@@ net @@\n-3\n+4\n\n" in agent.refusal("buy", lines=["tea"])


def test_a_fixed_argument_picks_the_read(shop):
    depends = 'read = "quote", args = { what = "lines[]" }, fixed = { currency = "EUR" }, required = true'
    agent = Agent(shop, rule(depends, "buy"))
    agent.call("quote", what="tea", currency="USD")
    assert "you have not read" in agent.refusal("buy", lines=["tea"])
    agent.call("quote", what="tea")
    assert not agent.refusal("buy", lines=["tea"])


@pytest.mark.parametrize(
    "rules", [rule('read = "read_record", required = true'), 'blind_writes = "refuse"\n' + rule('read = "read_record"')]
)
def test_a_required_read_comes_before_overwriting_but_not_before_creating(rules):
    agent = Agent(record_server(), rules)
    assert 'Call read_record with {"id": "a"}' in agent.refusal("write_record", id="a", value=5)
    assert not agent.refusal("write_record", id="new", value=5)
    assert not agent.refusal("write_record", id="new", value=6)
    agent.call("read_record", id="a")
    assert not agent.refusal("write_record", id="a", value=5)


def test_a_required_read_that_the_guard_cannot_make_itself():
    server = record_server()

    @server.read
    def search(query):
        return server.functions["list_records"]()

    agent = Agent(server, rule('read = "search", item = "records[]", key = { id = "id" }, required = true'))
    assert "Look it up with search" in agent.refusal("write_record", id="a", value=5)
    agent.call("search", query="a")
    assert not agent.refusal("write_record", id="a", value=5)


def test_a_blind_write_is_logged_and_a_change_after_it_is_caught():
    agent = Agent(server := record_server(), rule('read = "read_record"'))
    assert not agent.refusal("write_record", id="a", value=5)
    assert agent.logged("blind_write")
    server.records["a"]["value"] = 6
    assert "value has changed\n" in agent.refusal("write_record", id="a", value=7)


def test_an_item_that_is_gone_stays_refused_until_the_list_is_read_again():
    agent = Agent(server := record_server(), rule('read = "list_records", item = "records[]", key = { id = "id" }'))
    agent.call("list_records")
    del server.records["a"]
    assert not agent.refusal("write_record", id="b", value=5)
    assert all("removed" in agent.refusal("write_record", id="a", value=5) for _ in range(3))
    agent.call("list_records")
    assert not agent.refusal("write_record", id="a", value=5)


def test_a_rule_learns_nothing():
    ticks = itertools.count()
    agent = Agent(record_server(lambda id, record: {**record, "now": next(ticks)}), rule('read = "read_record"'))
    for _ in range(3):
        agent.call("read_record", id="a")
        assert "@@ now @@" in agent.refusal("write_record", id="a", value=5)


def test_a_rule_can_name_a_resource():
    agent = Agent(server := record_server(), rule('read = "resources/read", args = { uri = "db://row-{id}.json" }'))
    server.resources["db://row-a.json"] = {"value": 1}
    agent.read_resource("db://row-a.json")
    server.resources["db://row-a.json"] = {"value": 2}
    assert "Read the resource db://row-a.json" in agent.refusal("write_record", id="a", value=5)


def test_match_keeps_part_of_a_text_and_all_of_one_that_it_does_not_fit():
    server = record_server(lambda id, record: f"mood: {record.get('mood')}\n{record['value']}")
    agent = Agent(server, '[[rule]]\ntool = "read_record"\nmatch = "[0-9]+"')
    agent.call("read_record", id="a")
    server.records["a"]["mood"] = "fine"
    assert not agent.refusal("write_record", id="a", value="no digits")
    agent.call("read_record", id="a")
    server.records["a"]["mood"] = "poor"
    assert agent.refusal("write_record", id="a", value=1)


def test_a_rule_can_say_that_a_tool_is_read_only():
    server = record_server()
    server.read(server.functions["read_record"], read_only=None)
    agent = Agent(server, '[[rule]]\ntool = "read_record"\nread_only = true')
    agent.call("read_record", id="a")
    server.records["a"]["value"] = 2
    assert agent.refusal("write_record", id="a", value=5)


def test_a_rule_does_not_get_a_write_repeated():
    agent = Agent(server := record_server(), rule('read = "delete_record", args = { record_id = "id" }'))
    agent.refusal("write_record", id="a", value=5)
    assert "delete_record" not in server.calls


@pytest.mark.parametrize(
    ("depends", "fault"),
    [
        ('file = "path", ignore = ["x"]', "'ignore' goes with 'read'"),
        ('read = "r", item = "rows[]"', "'item' needs 'key'"),
        ('read = "r", seen_in = ["s"]', "'seen_in' needs 'item'"),
        ('read = "r", effect = "replace"', "the effect on a read"),
        ('read = "r", required = true, verify = false', "does not go with"),
        ('read = "r", fixed = { day = 2026-01-01 }', "in quotes"),
        ('read = "r", ignor = ["x"]', "did you mean 'ignore'"),
    ],
)
def test_keys_that_do_not_go_together_are_an_error(depends, fault):
    with pytest.raises(Misuse, match=fault):
        Rules.parse(rule(depends))
