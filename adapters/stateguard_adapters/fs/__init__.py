"""Files and folders as resources."""

from stateguard.adapter import register_scheme
from stateguard_adapters.fs.file import File

__all__ = ["File"]

register_scheme("file", File)
