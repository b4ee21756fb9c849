import pytest

from stateguard_adapters.clients.plan import entry_diff
from stateguard_adapters.masking import url_may_hold_secret


@pytest.mark.parametrize(
    "arguments",
    [
        ["--api-key", "hunter2"],
        ["--password=hunter2"],
        ["-e", "GITHUB_TOKEN=hunter2"],
        ["--header", "Authorization: Bearer hunter2"],
        ["postgresql://me:hunter2@db/app"],
        ["https://api.example/mcp?k=hunter2"],
        ["https://api.example/s/hunter2Zk3PqW9xL0aB7mN/mcp"],
        ["hunter2Zk3PqW9xL0aB7mN"],
    ],
)
def test_an_argument_that_looks_like_a_secret_is_not_shown(arguments):
    (line,) = entry_diff({}, {"args": ["@modelcontextprotocol/server-filesystem", *arguments]})
    assert "@modelcontextprotocol/server-filesystem" in line
    assert "hunter2" not in line


def test_only_the_keys_that_change_are_shown():
    before = {"command": {"path": "a", "env": {"PLAIN": "hunter2"}}, "settings": "hunter2"}
    after = before | {"command": {"path": "b", "env": {"PLAIN": "hunter2"}}}
    assert entry_diff(before, after) == [
        '- command: {"path": "a", "env": {"PLAIN": "<secret>"}}',
        '+ command: {"path": "b", "env": {"PLAIN": "<secret>"}}',
    ]


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("https://api.example:8443/v2/long-lower-case-service-name/mcp", False),
        ("https://api.example/3f2b9c1e-77aa-4d02-9c55-0e1f6a8b4c3d/mcp", True),
        ("https://me@api.example/mcp", True),
        ("https://api.example/mcp?a=b", True),
    ],
)
def test_a_url_that_may_hold_a_secret_is_told_from_a_plain_one(url, secret):
    assert url_may_hold_secret(url) == secret
