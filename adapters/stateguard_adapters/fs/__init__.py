"""Files and folders as resources."""

from __future__ import annotations

from stateguard.adapter import register_scheme
from stateguard_adapters.fs.file import File

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stateguard_adapters.fs.observing.progress import progress_bar
    from stateguard_adapters.fs.support import file_support
    from stateguard_adapters.fs.tree import Tree
    from stateguard_adapters.fs.writing.handle import FileHandle
    from stateguard_adapters.fs.writing.retired import displaced_versions
    from stateguard_adapters.fs.writing.tree_handle import TreeHandle

__all__ = ["File", "FileHandle", "Tree", "TreeHandle", "displaced_versions", "file_support", "progress_bar"]

# Every hook process imports this package, and most need only `File`.
_MODULES = {
    "FileHandle": "writing.handle",
    "Tree": "tree",
    "TreeHandle": "writing.tree_handle",
    "displaced_versions": "writing.retired",
    "file_support": "support",
    "progress_bar": "observing.progress",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(f"{__name__}.{_MODULES[name]}", fromlist=[name]), name)


register_scheme("file", File)
