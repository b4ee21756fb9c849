"""`stateguard lint`, and the proxy's own check of the rules."""

import json
import re
import tomllib
from functools import partial

import pytest

from stateguard import Misuse
from stateguard.tools import Rules
from stateguard_adapters.mcp.pins.visit import visit
from stateguard_adapters.mcp.stdio.child import Child
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.presets import presets
from stateguard_adapters.records.reports.coverage import writes
from stateguard_adapters.records.reports.lint import check
from stateguard_adapters.records.reports.suggestions import suggest
from tests.support.mcp_wire import proxied
from tests.support.programs import reference_server, stateguard
from tests.support.toy_server import record_server


def rule(depends, tool="write_record", more=""):
    return f'[[rule]]\ntool = "{tool}"\n{more}\ndepends = [{{ {depends} }}]\n'


@pytest.fixture
def tools():
    tools = record_server().tools
    record = {"type": "object", "properties": {"id": {"type": "string"}, "value": {"type": "integer"}}}
    tools["read_record"]["outputSchema"] = record
    listed = {"records": {"type": "array", "items": {"$ref": "#/$defs/R"}}}
    tools["list_records"]["outputSchema"] = {"type": "object", "properties": listed, "$defs": {"R": record}}
    return tools


ITEM = 'read = "list_records", item = "records[]", key = { id = "id" }'


@pytest.mark.parametrize(
    ("rules", "words", "fatal"),
    [
        (rule('read = "read_record"', "write_recrod"), "no such tool; did you mean 'write_record'", True),
        (rule('file = "path"', "save"), "if it is for another, set 'server'", False),
        (rule('file = "path"', "save", 'server = "toy"'), "no such tool", True),
        (rule('read = "read_record"', more='server = "toys"'), "did you mean 'toy'", False),
        (rule('read = "read_record"', more='server = "TOY"'), "did you mean 'toy'", False),
        ("[server.tooy]\ninfer = false", "did you mean 'toy'", False),
        (rule('read = "read_recrd"'), "did you mean 'read_record'", True),
        (rule('read = "read_record", args = { id = "idd" }'), "no argument 'idd'; did you mean 'id'", True),
        (rule('read = "read_record", args = { key = "id" }'), "'key' does not fit read_record", True),
        (rule('read = "resources/read", args = { uri = "r://{name}" }'), "no argument 'name'", True),
        (rule('file = "path"'), "no argument 'path'", True),
        (rule('read = "read_record"', "delete_record"), "nothing says which call", False),
        (rule('read = "delete_record"'), "not known to be read-only", True),
        (rule('read = "read_record"') + '[[rule]]\ntool = "read_*"\nreplay = false', "replay = false", True),
        ('[[rule]]\ntool = "delete_record"\nread_only = true', "the server says", False),
        ('[[rule]]\ntool = "write_record"\nignore = ["x"]', "is for a read", True),
        (rule('read = "read_record"', "write_*") + rule('read = "read_record"'), "never applies", False),
        (rule('read = "read_record", ignore = ["*"]'), "no part of the reply", False),
        (rule('read = "read_record", ignore = ["id", "value"]'), "no part of the reply", False),
        (rule('read = "read_record", only = []'), "no part of the reply", False),
        (rule('read = "resources/read", args = { uri = "id" }, ignore = ["*"]'), "no part of the reply", False),
        (rule(ITEM + ', ignore = ["value"]'), "no part of the reply", False),
        (rule(ITEM + ', ignore = ["records"]'), "no part of the reply", False),
        (rule(ITEM + ', as_long_as = ["value => 1"]'), "is not one comparison", True),
        (rule(ITEM + ', as_long_as = ["value > amount"]'), "no argument 'amount'", True),
        (rule(ITEM + ', as_long_as = ["args.value > 0"]'), "names no field of the reply", True),
        ('[[rule]]\ntool = "write_record"\nprecondition = { etag = "etag" }', "no argument 'etag'", True),
        (rule(ITEM + ', only = ["valeu"]'), "did you mean 'value'", True),
        (rule(ITEM.replace("records[]", "rows[]")), "there is no 'rows'", True),
        (rule(ITEM.replace("{ id", "{ name")), "there is no 'name'", True),
    ],
)
def test_each_kind_of_mistake_is_reported(tools, rules, words, fatal):
    found = check(Catalog(Rules.parse(rules), "toy", tools, {}))
    assert [finding.fatal for finding in found if words in finding.message] == [fatal], found


@pytest.mark.parametrize(
    "rules",
    [
        rule('read = "read_record", only = ["value"]'),
        rule(ITEM + ', only = ["records[].value"]'),
        rule('read = "anything"', "anything", 'server = "another"'),
        '[[rule]]\ntool = "list_records"\nignore = ["id"]',
    ],
)
def test_sound_rules_pass(tools, rules):
    assert check(Catalog(Rules.parse(rules), "toy", tools, {})) == []


def test_an_unknown_preset_is_an_error(tools):
    with pytest.raises(Misuse, match="did you mean 'git'"):
        Catalog(Rules.parse('[server.toy]\npreset = "gti"'), "toy", tools, {})


def test_suggested_rules_are_sound_whatever_the_tools_are_called(tools):
    tools['set_"\n\x1b[31m\U0001f600_record'] = {**tools["write_record"]}
    tools["get_next_thing"] = {"inputSchema": {}}
    text = suggest(Catalog(Rules(), "toy", tools, {}))
    assert text.isascii() and "\x1b" not in text and "# read_only = true" in text
    first = tomllib.loads(text)["rule"][0]
    assert first["infer"] and [(one["read"], one["args"]) for one in first["depends"]] == [
        ("read_record", {"id": "record_id"})
    ]
    assert check(Catalog(Rules.parse(text), "toy", tools, {})) == []


@pytest.fixture(scope="module", params=["filesystem", "git", "memory"])
def reference(request, tmp_path_factory):
    command = [*reference_server(request.param), *[str(tmp_path_factory.mktemp("x"))] * (request.param == "filesystem")]
    with visit(partial(Child, command, None), timeout=120) as seen:
        return request.param, seen.tools, seen.server_info


def test_a_preset_is_picked_by_the_manifest_and_covers_every_write(reference):
    name, tools, info = reference
    assert Catalog(Rules(), "any", tools, {}).preset == name
    fewer = {
        tool: definition for tool, definition in tools.items() if tool != presets()[name].data["preset"]["tools"][0]
    }
    assert Catalog(Rules(), "any", fewer, info).preset == name
    assert Catalog(Rules(), "any", fewer, {}).preset == "none"
    look_alike = {tool: {**one, "inputSchema": {"properties": {"x": {}}}} for tool, one in tools.items()}
    assert name == "git" or Catalog(Rules(), "any", look_alike, info).preset == "none"
    assert not any(one.is_a_gap for one in writes(Catalog(Rules(), "any", tools, info)))


def mistakes(text):
    """Each word outside the comments, misspelt in one of four ways."""
    slips = [lambda w: w[:-1], lambda w: w + "s", lambda w: w[1] + w[0] + w[2:], lambda w: w.swapcase()]
    text = re.sub(r"(?m)^(#|\[preset|names =|tools =).*\n", "", text)
    for index, word in enumerate(re.finditer(r"(?<!\\)\b[A-Za-z_]{2,}|\[\]", text)):
        if word[0] == "[]" and re.search(r'item = "\w+$', text[: word.start()]):
            continue  # in a reply's path the brackets are optional, so the same is guarded
        wrong = "" if word[0] == "[]" else slips[index % 4](word[0])
        yield f"{word[0]} -> {wrong}", text[: word.start()] + wrong + text[word.end() :]


def test_every_one_word_mistake_in_a_preset_is_reported(reference, record_property):
    name, tools, info = reference

    def findings(text):
        try:
            return check(Catalog(Rules.parse(text + '\n[server.any]\npreset = "none"'), "any", tools, info))
        except Misuse as error:
            return [error]

    with open(presets()[name].path) as preset:
        text = preset.read()
    assert findings(text) == []
    made = list(mistakes(text))
    record_property("mistakes", len(made))
    assert len(made) >= 30
    assert [mistake for mistake, wrong in made if not findings(wrong)] == []


def test_the_command_prints_the_coverage_and_calls_no_tool(scripted_server, tmp_path):
    run = partial(stateguard, "lint", "--name", "demo", cwd=tmp_path)
    done = run("--", *scripted_server.command)
    assert done.returncode == 0
    assert re.search(r"write_record +guarded +inferred +read_record\(id\)\n", done.stdout)
    (tmp_path / "stateguard.toml").write_text(
        run("--suggest", "--", *scripted_server.command).stdout + "[server.demo]\ninfer = false\n"
    )
    scripted_server.set_tool("launch\x1b[2J", description="d")
    done = run("--", *scripted_server.command)
    assert done.returncode == 1 and "warning: launch\\x1b[2J: nothing guards this write" in done.stdout
    report = json.loads(run("--json", "--", *scripted_server.command).stdout)
    row = {"tool": "write_record", "role": "write", "guarded_by": ["read_record"], "source": "declared"}
    assert row in report["coverage"] and [finding["code"] for finding in report["findings"]] == ["uncovered"]
    assert scripted_server.calls == [] and not list(tmp_path.glob("*.lock"))


@pytest.mark.parametrize("pinned", [False, True])
def test_the_proxy_does_not_start_on_a_rule_that_cannot_work(scripted_server, tmp_path, pinned):
    if pinned:
        with proxied(scripted_server.command) as agent:
            agent.tools()
    (rules := tmp_path / "rules.toml").write_text(rule('read = "read_record"', "write_recrod"))
    done = stateguard("proxy", "--name", "demo", "--rules", rules, "--", *scripted_server.command)
    assert done.returncode == 2 and "rules.toml: rule #1 (write_recrod)" in done.stderr
