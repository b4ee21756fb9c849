"""Any client config is refused clearly, or wraps to a valid one that unwraps to the same text."""

from stateguard import Misuse
from stateguard_adapters.clients import wrapping
from stateguard_adapters.clients.catalog import CLIENTS, Location
from stateguard_adapters.clients.entry import LeftAlone, Servers
from stateguard_adapters.clients.plan import entry_diff
from stateguard_adapters.clients.proxy_call import ProxyCall
from tests.support.client_configs import SAMPLES

TITLES = [client.title for client in CLIENTS]
#: The first byte names the client.
SEEDS = list(dict.fromkeys(bytes([TITLES.index(title)]) + text.encode() for _, title, _, text in SAMPLES))


def one_input(data: bytes) -> None:
    location = Location("config", CLIENTS[sum(data[:1]) % len(CLIENTS)])
    text = data[1:].decode(errors="replace")
    try:
        servers = Servers(location, text)
        if not servers.entries:
            return
        index = len(data) % len(servers.entries)
        entry = servers.entries[index]
        before = entry.data
        wrapping.require_wrappable(entry, no_oauth=True)
        wrapping.wrap(entry, ["--name", "a", "--assume-reads"])
    except (Misuse, LeftAlone):
        return
    assert entry_diff(before, entry.data)
    servers = Servers(location, wrapped := servers.document.text)
    entry = servers.entries[index]
    wrapping.unwrap(entry, ProxyCall.of(entry))
    assert entry.data == before
    # The two cases that docs/clients.md names get the same settings in another layout.
    is_inline = servers.document.text.count("\n") == wrapped.count("\n")
    if not ("oauth" in before or (is_inline and before.keys() & {"bearer_token_env_var", "env_http_headers"})):
        assert servers.document.text == text
