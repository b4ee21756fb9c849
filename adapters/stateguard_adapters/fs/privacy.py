"""Which files may hold secrets. A model is shown no diff of one, and is not told to read one."""

from __future__ import annotations

import os
import re

from stateguard_adapters.fs.git import git, top_of

_NAME = re.compile(
    r"""\.env(rc)?([._-].*)? | .*\.env | \.dev\.vars
      | .*\.(pem|key|p8|p12|pfx|jks|keystore|ppk|kdbx|gpg|ovpn|tfvars|tfvars\.json|tfstate|tfstate\.backup)
      | id_(rsa|dsa|ecdsa|ed25519).* | [._]netrc | \.(npmrc|yarnrc\.yml|pypirc|pgpass|htpasswd|my\.cnf|s3cfg|boto)
      | kubeconfig.* | auth\.json | wp-config\.php | local_settings\.py | .*service[-_]?account.*\.json""",
    re.VERBOSE,
)
_WORD = re.compile(r"(?<![a-z])(secrets?|credentials?|passwords?|passwd|tokens?|(api|private)[-_]?keys?)(?![a-z])")
#: `token.py` is code about tokens, and `token.json` is one.
_CODE = re.compile(r".*\.(c|cc|cpp|cs|css|go|h|html|java|jsx?|kt|md|mjs|php|py|rb|rs|rst|scss|swift|tsx?|vue)")
TEMPLATES = (".example", ".sample", ".template", ".dist")
_FOLDERS = frozenset([".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", "gcloud", ".secrets", "secrets"])


def is_secret_like(path: str) -> bool:
    """Whether a file's name or folder is one that people keep secrets under."""
    *folders, name = path.lower().split(os.sep)
    if name.endswith((*TEMPLATES, ".pub")):
        return False
    by_a_word = _WORD.search(name) or not _FOLDERS.isdisjoint(folders)
    return bool(_NAME.fullmatch(name) or (by_a_word and not _CODE.fullmatch(name)))


def is_private(path: str) -> bool:
    """Whether a file is secret-like or ignored by git, under this name or the one that it leads to."""
    real = os.path.realpath(path)
    if is_secret_like(path) or is_secret_like(real):
        return True
    top = top_of(os.path.dirname(real))
    return top is not None and git(top, "check-ignore", "-q", "--", real) is not None
