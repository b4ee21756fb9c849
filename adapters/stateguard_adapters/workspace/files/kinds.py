"""What a file is, going by its name: something that tools rebuild, or something that people write. No I/O."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

_CACHES = """__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .venv node_modules .gradle .next
    .nuxt .turbo .parcel-cache .svelte-kit .angular .terraform .dart_tool .zig-cache .stack-work .ipynb_checkpoints"""
_OUTPUTS = """build _build .build dist out obj target coverage htmlcov .nyc_output .cache venv vendor pods deriveddata
    bower_components site-packages logs"""
_SCRATCH = (".pyc", ".swp", ".swx", ".coverage", ".DS_Store", ".eslintcache", ".tsbuildinfo", "~", "/4913")
_BUILT = (".o", ".a", ".so", ".dylib", ".dll", ".exe", ".class", ".jar", ".whl", ".map", ".min.js", ".min.css")
_LOGS = (".log", ".pid", "nohup.out", "coverage.xml", "junit.xml", "lcov.info")
_LOCK_FILES = (".lock", "-lock.json", "-lock.yaml", ".lockb", "go.sum", ".snap")
_GENERATED = re.compile(rb"@generated|(?is:generated.*do not (edit|modify)|do not (edit|modify).*generated)")
_SOURCES = """c cc cpp cs css dart ex go h hpp hs java js jsx kt lua md mjs php pl proto py pyi r rb rs rst scala scss
    sh sql svelte swift tf toml ts tsx vue yaml yml zig"""
_DOCUMENTS = "txt tex org adoc ipynb ini cfg conf env docx odt xlsx ods pptx"
#: The files by which a tool marks a folder as one that it can make again.
TAGS = ("CACHEDIR.TAG", "pyvenv.cfg")
CACHES, OUTPUTS = frozenset(_CACHES.split()), frozenset(_OUTPUTS.split())


def is_scratch(name: str) -> bool:
    """Whether a path within a project is a cache or an editor's scratch file, whether git ignores it or not."""
    return (os.sep + name).endswith(_SCRATCH) or not CACHES.isdisjoint(name.split(os.sep))


def is_output(name: str) -> bool:
    """Whether a path within a project is where tools put what they can make again. A source may have such a name."""
    folders = name.lower().split(os.sep)[:-1]
    in_output = any(folder in OUTPUTS or folder.endswith(".egg-info") for folder in folders)
    return in_output or name.endswith(_BUILT + _LOGS) or is_scratch(name)


def is_log(path: str) -> bool:
    """Whether a file is one that programs write as they run."""
    return path.endswith(_LOGS) or os.path.dirname(path) in ("/tmp", "/var/tmp")


def is_generated(path: str, content: bytes) -> bool:
    """Whether a file bears one of the usual marks of a generator, or is a program or a lock file."""
    is_program = content.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe"))
    return is_program or path.endswith(_LOCK_FILES) or bool(_GENERATED.search(content[:400]))


def is_source(path: str) -> bool:
    """Whether a file is, by its suffix, of a kind that people write and formatters lay out."""
    return path.rpartition(".")[2].lower() in _SOURCES.split()


def is_written_by_people(path: str) -> bool:
    """Whether a file is of a kind that people write."""
    name = os.path.basename(path)
    return is_source(name) or "." not in name[1:] or name.rpartition(".")[2].lower() in _DOCUMENTS.split()


def is_within(path: str, places: Collection[str]) -> bool:
    """Whether a path is one of the places or lies inside one. Many places should come as a set."""
    while path not in places:
        if path == (path := os.path.dirname(path)):
            return False
    return bool(path)
