"""The files of recordings: one for each server, in .tools/recordings.

A file holds a list of conversations. Each has the `server` (its `command`, `tools` and `info`), its `steps`, and its
`flows`, each with a `name`, a `kind` and the range of its `steps`. A step has the `params` of a call, the time at which
it `arrived`, its `answer`, and by key the samples of each read `before` and `after` it. An answer or a sample is a time
and a response.
"""

import json
import lzma

from benchmarks.isolation import ROOT

FOLDER = ROOT / ".tools/recordings"
LOG_NAME = "recording.jsonl"
_SUFFIX = ".json.xz"


def key_of(method, params):
    """What identifies a request, whatever the order of its arguments."""
    subject = [params["name"], params.get("arguments") or {}] if method == "tools/call" else [method, params]
    return json.dumps(subject, sort_keys=True, ensure_ascii=False)


def conversation_in(home):
    """The server and the steps that the recorder has logged in a home folder."""
    entries = [json.loads(line) for line in (home / LOG_NAME).read_text().splitlines()]
    return {"server": entries[0]["server"], "steps": [entry["step"] for entry in entries if "step" in entry]}


def save(name, conversations):
    """Replace a server's file in one step, since a scorer may be reading it."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    draft = FOLDER / f"{name}.draft"
    draft.write_bytes(lzma.compress(json.dumps(conversations).encode(), preset=1))
    draft.replace(FOLDER / f"{name}{_SUFFIX}")


def names():
    return sorted(path.name.removesuffix(_SUFFIX) for path in FOLDER.glob(f"*{_SUFFIX}"))


def load(name):
    return json.loads(lzma.decompress((FOLDER / f"{name}{_SUFFIX}").read_bytes()))
