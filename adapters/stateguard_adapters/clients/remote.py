"""Turn a server at a URL into a local proxy for that URL, and back.

Secrets never reach the command line, where other users could read them. They stay in the config: `headers` becomes
the proxy's `env`, with each value where it was, so the client still fills in its placeholders.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from stateguard import Misuse
from stateguard_adapters.clients.editing.document import Spelled
from stateguard_adapters.clients.editing.json_document import JsonDocument
from stateguard_adapters.clients.editing.toml_document import TomlDocument
from stateguard_adapters.clients.entry import LeftAlone, ServerEntry
from stateguard_adapters.clients.proxy_call import ProxyCall, launcher_for, restore_option
from stateguard_adapters.masking import CREDENTIAL_NAME, url_may_hold_secret
from stateguard_adapters.mcp.http.client.address import Address, is_loopback, sendable
from stateguard_adapters.mcp.http.sign_in.account import Account

_URL, _URL_ENV, _HEADER_ENV, _BEARER_ENV = "--url", "--url-env", "--header-env", "--bearer-env"
_URL_VARIABLE = "STATEGUARD_URL"
_HTTP_TYPES = ("http", "streamable-http", "streamableHttp", "streamable_http", "remote")
_SIGN_IN_KEYS = ("oauth", "auth", "authProviderType", "oauth_resource", "scopes")
_HELPER_KEYS = ("headersHelper", "http_headers_helper")
_HEADER_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
_URL_LOGIN = re.compile(r"https?://[^/?#]+@")
_CODEX_BEARER, _CODEX_HEADERS, _CODEX_PASSED = "bearer_token_env_var", "env_http_headers", "env_vars"
#: What decides how a URL is reached. Codex uses these itself, and withholds them from the programs that it starts.
_NETWORK_VARIABLES = (
    *(spell(f"{kind}_proxy") for kind in ("https", "http", "all", "no") for spell in (str.upper, str.lower)),
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
)


def require_wrappable(entry: ServerEntry, *, no_oauth: bool) -> None:
    """Raise `LeftAlone` if the server would stop working behind the proxy, or might."""
    data, client = entry.data, entry.client
    key = _url_key(entry)
    url, kind = data[key], data.get("type")
    is_sse = kind is None and re.search(r"/sse/?($|\?)", url)
    if is_sse or kind == "sse" or data.get("transport") == "sse":
        raise LeftAlone("it uses the old SSE transport; the proxy speaks Streamable HTTP")
    if kind not in (None, *_HTTP_TYPES) or not (re.match("https?://", url) or client.literal_parts(url)[0] == ""):
        raise LeftAlone("its transport is neither stdio nor Streamable HTTP")
    if any(data.get(name, False) is not False for name in _SIGN_IN_KEYS):
        raise LeftAlone("it signs in with OAuth settings of the client, which the proxy would not use")
    if any(name in data for name in _HELPER_KEYS):
        raise LeftAlone("the client runs a program for its headers, which the proxy would not do")
    _require_movable(entry)
    needs_no_sign_in = no_oauth or data.get("oauth") is False or _has_credentials(entry, url) or _is_loopback(url)
    if not (needs_no_sign_in or _has_signed_in(url)):  # some servers admit only the clients that they know
        raise LeftAlone(
            f"it may sign in with OAuth: run `{shlex.join(['stateguard', 'login', entry.name])}` and wrap again, "
            "or pass --no-oauth if it needs no sign-in"
        )


def wrap(entry: ServerEntry, options: Sequence[str]) -> None:
    """Replace the URL with a command that runs the proxy."""
    document, client, data, key = entry.document, entry.client, entry.data, _url_key(entry)
    url, note = document.spelled(entry.at(key)), {"url": key}
    if "oauth" in data:  # it is `false`, which a local entry may not say
        note["oauth"] = str(list(data).index("oauth"))
        document.remove(entry.at("oauth"))
    if "type" in data:
        note["type"] = data["type"]
        document.set(entry.at("type"), client.local_type)
    if client.env_key not in data:
        note["headers" if client.headers_key in data else "no-env"] = ""
    target: list[object] = [*_move_headers(entry), *_pass_variables(entry), _URL, url]
    if url_may_hold_secret(data[key]) or len(client.literal_parts(data[key])) > 1:
        document.insert((*entry.env_path, _URL_VARIABLE), url)
        target[-2:] = _URL_ENV, _URL_VARIABLE
    argv = [*launcher_for(entry), "proxy", *options, *restore_option(note), *target]
    document.rename(entry.at(key), "command")
    document.set(entry.at("command"), argv if client.command_is_array else argv[0])
    if not client.command_is_array:
        document.insert(entry.at("args"), argv[1:])


def unwrap(entry: ServerEntry, call: ProxyCall) -> None:
    """Make a remote entry again, with the URL and the headers as they are now."""
    document, client, note = entry.document, entry.client, call.note()
    if not client.url_keys:
        raise LeftAlone(f"{client.title} cannot reach a URL from its config without the proxy")
    key = note.get("url", client.url_keys[0])
    url = _take_url(entry, call)
    if entry.args_path != entry.at("command"):
        document.remove(entry.args_path)
    document.set(entry.at("command"), url)
    document.rename(entry.at("command"), key)
    headers = {name: variable for name, _, variable in (value.partition("=") for value in call.values(_HEADER_ENV))}
    own = {name: variable for name, variable in headers.items() if variable in document.keys(entry.env_path)}
    _restore_variables(entry, call.value(_BEARER_ENV), {name: headers[name] for name in headers if name not in own})
    _restore_headers(entry, own, note)
    if "type" in note or ("url" not in note and "type" in entry.data):
        document.set(entry.at("type"), note.get("type", "remote" if client.command_is_array else "http"))
    elif "type" in entry.data:  # the client has added it
        document.remove(entry.at("type"))
    if note.get("oauth", "").isdecimal() and isinstance(document, JsonDocument):
        document.insert(entry.at("oauth"), False, position=int(note["oauth"]))


def refresh(entry: ServerEntry, call: ProxyCall) -> None:
    """Give the network's variables to a Codex entry that an earlier release wrapped."""
    passed = entry.data.get(_CODEX_PASSED, [])
    if isinstance(entry.document, TomlDocument) and "url" in call.note() and isinstance(passed, list):
        if _CODEX_PASSED not in entry.data:
            entry.document.insert(entry.at(_CODEX_PASSED), list(_NETWORK_VARIABLES))
        elif not any(name in passed for name in _NETWORK_VARIABLES):  # otherwise someone has chosen among them
            for index, name in enumerate(_NETWORK_VARIABLES, len(passed)):
                entry.document.insert(entry.at(_CODEX_PASSED, index), name)


def _url_key(entry: ServerEntry) -> str:
    data = entry.data
    keys = [key for key in entry.client.url_keys if isinstance(data.get(key), str)]
    if not keys:
        raise LeftAlone("it has no command or URL that this client would use; an extension may provide it")
    if len(keys) > 1:
        raise LeftAlone(f"it has both {keys[0]} and {keys[1]}; remove one")
    return keys[0]


def _require_movable(entry: ServerEntry) -> None:
    data, client = entry.data, entry.client
    for key in (client.headers_key, _CODEX_HEADERS):
        if not _is_header_table(data.get(key, {})):
            raise LeftAlone(f"its {key} is not a table of header names and strings")
    try:
        sendable(dict.fromkeys(data.get(_CODEX_HEADERS, {}), "x"))
        sendable({name: "x".join(client.literal_parts(text)).strip() for name, text in _headers(entry).items()})
    except Misuse as error:
        raise LeftAlone(f"the proxy could not send its headers: {error}") from None
    clashing = ["command", "args", _CODEX_PASSED, *([client.env_key] if client.headers_key in data else [])]
    for key in clashing:
        if key in data:
            raise LeftAlone(f"it has a URL and also {key}, which the proxy needs for itself; remove {key}")


def _is_header_table(table: Any) -> bool:
    return isinstance(table, dict) and all(
        _HEADER_NAME.fullmatch(name) and isinstance(value, str) for name, value in table.items()
    )


def _has_credentials(entry: ServerEntry, url: str) -> bool:
    data = entry.data
    names = [name for name, value in _headers(entry).items() if value.strip()]
    names += [*data.get(_CODEX_HEADERS, ()), url.partition("?")[2]]
    return _CODEX_BEARER in data or bool(_URL_LOGIN.match(url)) or any(map(CREDENTIAL_NAME.search, names))


def _has_signed_in(url: str) -> bool:
    try:
        return Account(Address(url, {}).url).has_worked
    except Misuse:  # a placeholder
        return False


def _headers(entry: ServerEntry) -> dict[str, str]:
    return dict(entry.data.get(entry.client.headers_key, {}))


def _is_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _move_headers(entry: ServerEntry) -> list[str]:
    headers, options = entry.at(entry.client.headers_key), []
    for number, name in enumerate(entry.document.keys(headers), 1):
        # Numbered, since a client may withhold a variable whose name sounds like a secret.
        variable = f"STATEGUARD_HEADER_{number}"
        entry.document.rename((*headers, name), variable)
        options += [_HEADER_ENV, f"{name}={variable}"]
    if entry.client.headers_key in entry.data:
        entry.document.rename(headers, entry.client.env_key)
    return options


def _restore_headers(entry: ServerEntry, variables: Mapping[str, str], note: Mapping[str, str]) -> None:
    document, env, headers_key = entry.document, entry.env_path, entry.client.headers_key
    if (
        "headers" in note
        and entry.client.env_key in entry.data
        and sorted(variables.values()) == sorted(document.keys(env))
    ):
        for name, variable in variables.items():
            document.rename((*env, variable), name)
        document.rename(env, headers_key)
        return
    if variables:  # the user has added variables of their own, which stay
        document.insert(entry.at(headers_key), {name: document.spelled((*env, variables[name])) for name in variables})
    for variable in set(variables.values()):
        document.remove((*env, variable))
    if "no-env" in note:
        entry.remove_if_empty(env)


def _pass_variables(entry: ServerEntry) -> list[str]:
    """Codex can take headers from its own environment. It passes on only what `env_vars` lists."""
    document, data = entry.document, entry.data
    if not isinstance(document, TomlDocument):
        return []
    variables = list(data.get(_CODEX_HEADERS, {}).values())
    options = [word for pair in data.get(_CODEX_HEADERS, {}).items() for word in (_HEADER_ENV, "=".join(pair))]
    if _CODEX_BEARER in data:
        variables.append(data[_CODEX_BEARER])
        options += [_BEARER_ENV, data[_CODEX_BEARER]]
    for key in (_CODEX_BEARER, _CODEX_HEADERS):
        if key in data:  # Codex rejects these keys in a local entry
            document.hide(entry.at(key))
    document.insert(entry.at(_CODEX_PASSED), [*variables, *_NETWORK_VARIABLES])
    return options


def _restore_variables(entry: ServerEntry, bearer: str | None, headers: Mapping[str, str]) -> None:
    document = entry.document
    if not isinstance(document, TomlDocument):
        if bearer or headers:
            raise LeftAlone("the proxy takes a header from a variable that the entry does not set")
        return
    if _CODEX_PASSED in entry.data:
        document.remove(entry.at(_CODEX_PASSED))
    for key, value in ((_CODEX_BEARER, bearer), (_CODEX_HEADERS, headers)):
        if value:
            document.reveal(entry.at(key), value)


def _take_url(entry: ServerEntry, call: ProxyCall) -> Spelled | str:
    if variable := call.value(_URL_ENV):
        if variable not in entry.document.keys(entry.env_path):
            raise LeftAlone("the proxy takes its URL from a variable that the entry does not set")
        url = entry.document.spelled((*entry.env_path, variable))
        entry.document.remove((*entry.env_path, variable))
        return url
    plain, argv = call.value(_URL), entry.argv()
    if plain is None:
        raise LeftAlone("the proxy is given neither a command nor a URL")
    return entry.document.spelled(entry.word_path(argv.index(plain))) if plain in argv[1:] else plain
