"""Take the values of secrets out of a command line or URL before it is stored or shown."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

MASK = "<secret>"
CREDENTIAL_NAME = re.compile(r"auth|key|token|secret|passw|credential|cookie|bearer", re.IGNORECASE)

_SECRET_NAME = re.compile(
    r"(?i)(?:token|secret|passw(?:or)?d|passphrase|credentials?|authorization|bearer|cookie|signature|api_?key"
    r"|access_?key|(?:^|[^a-z])(?:key|auth|pass|pwd|pat|sig))$"
)
# No shell syntax: a mask must not be able to hide a command.
_VALUE = r"[\w.~+/=:@%!*^-]+"
_NAMED_VALUE = re.compile(
    rf"""(?<![\w-])([\w-]+)(["']?(?:=|:\s*|\s+)["']?(?:(?:Bearer|Basic|token) )?)(?=({_VALUE}))"""
)
# A password may hold "@" or "#", but not both: that would hide another host.
_PASSWORD = r"(?:[^\s/$`;|#?\\]|\$(?!\())+|(?:[^\s/$`;|@]|\$(?!\())+"
_URL_USER = re.compile(rf"(://[^\s/:@]*:)(?:{_PASSWORD})@|(https?://)[\w.~%+=-]{{16,}}@")
_KNOWN_SHAPE = re.compile(
    r"\b(?:(?:sk|rk|pk)[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|ntn_|sbp_|AKIA|AIza|eyJ)(?=[\w.-]*\d)[\w.-]{16,}"
)
_RANDOM_SEGMENT = re.compile(r"(?<=/)(?=[\w=-]*\d)[\w=-]{32,}(?=[/?]|$)")
_URL = re.compile(r"([a-z][a-z0-9+.-]{0,30}://)([^/?#\s]*@)?([^/?#\s]*)([^?#\s]*)([?#]\S*)?", re.IGNORECASE)
_LONG_RUN = re.compile(r"[A-Za-z0-9_+=-]{20,}")


def masked(words: Sequence[str], *, in_doubt: bool = False) -> list[str]:
    """The words, with each value that looks like a secret, or is one in the environment, replaced by a mask.

    `in_doubt` also hides what only might be one, such as any query or random word. That suits text for a screen, but
    not a pin, which has to notice a change in all that is not certainly a secret.
    """
    if in_doubt:
        hidden = masked([_URL.sub(_masked_url, word) for word in words])
        return [word if word.startswith(("/", ".", "~")) else _without_tokens(word) for word in hidden]
    known = [value for name, value in os.environ.items() if _is_secret(name, value) and _is_token(value)]
    return [_mask(word, previous, known) for previous, word in zip(["", *words], words, strict=False)]


def url_may_hold_secret(url: str) -> bool:
    """Whether a URL has a user, a query, or a path segment that looks like a token."""
    return _URL.sub(_masked_url, url) != url


def _is_secret(name: str, value: str) -> bool:
    """A switch such as `--no-auth` takes no value, and a path to a key file is no secret."""
    is_switch = name.lstrip("-").startswith(("no-", "disable-", "skip-", "enable-", "use-", "require-"))
    return bool(_SECRET_NAME.search(name)) and not (is_switch or value.startswith("-") or os.path.exists(value))


def _is_token(value: str) -> bool:
    return len(value) >= 8 and re.fullmatch(_VALUE, value) is not None


def _mask(word: str, previous: str, known: Sequence[str]) -> str:
    if previous.startswith("-") and "=" not in previous and _is_secret(previous, word):
        return MASK
    name, equals, value = word.partition("=")
    may_be_code = re.fullmatch(r"-\w*c", previous) or (not name.startswith("-") and re.search(r"[\s;]", value))
    if equals and re.fullmatch(r"[\w-]+", name) and not may_be_code and _is_secret(name, value):
        return f"{name}={MASK}"
    for secret in known:
        word = word.replace(secret, MASK)
    word = _URL_USER.sub(lambda found: f"{found[1] or found[2]}{MASK}@", word)
    for found in reversed(list(_NAMED_VALUE.finditer(word))):
        is_setting = found[1].startswith("-") or not found[2].isspace()
        if is_setting and _is_secret(found[1], found[3]) and not found[3].startswith("//"):
            word = word[: found.start(3)] + re.sub(rf"^(?:{_VALUE}|{MASK})+", MASK, word[found.start(3) :])
    if word.startswith(("http://", "https://")):
        word = _RANDOM_SEGMENT.sub(MASK, word)
    return _KNOWN_SHAPE.sub(MASK, word)


def _masked_url(match: re.Match[str]) -> str:
    scheme, user, host, path, query = match.groups("")
    return f"{scheme}{user and MASK + '@'}{host}{_without_tokens(path)}{query and query[0] + MASK}"


def _without_tokens(text: str) -> str:
    def hide(run: re.Match[str]) -> str:
        # Names of packages and flags are long too, but are lower-case words with a digit or two at most.
        random = sum(c.isdigit() for c in run[0]) > 3 or run[0] not in (run[0].lower(), run[0].upper())
        return MASK if random else run[0]

    return _LONG_RUN.sub(hide, text)
