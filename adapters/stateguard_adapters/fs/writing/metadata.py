"""Give a new file the owner, extended attributes and mode of the one that it replaces."""

from __future__ import annotations

import errno
import os
import stat
import sys

# These vouch for the old content, and the kernel drops or recomputes them on any write.
_OF_THE_CONTENT = frozenset(["security.capability", "security.evm", "security.ima"])
_DACL, _LONGEST_DESCRIPTOR = 4, 1 << 17


def copy_metadata(old: int, new: int) -> None:
    """Raises `OSError` if anything cannot be reproduced."""
    wanted, found = os.fstat(old), os.fstat(new)
    if (wanted.st_uid, wanted.st_gid) != (found.st_uid, found.st_gid):
        os.fchown(new, wanted.st_uid, wanted.st_gid)
    attributes, inherited = extended_attributes(old), extended_attributes(new)
    for name in inherited.keys() - attributes.keys():
        if not name.startswith("security."):
            os.removexattr(new, name)
    # An access list comes last, as it can take away the right to set the others.
    for name in sorted(attributes, key=lambda name: name.startswith("system.")):
        if inherited.get(name) != attributes[name]:
            os.setxattr(new, name, attributes[name])
    if hasattr(os, "fchmod") and os.fstat(new).st_mode != wanted.st_mode:
        os.fchmod(new, stat.S_IMODE(wanted.st_mode))


def copy_access_list(old: str, new: str) -> None:
    """On Windows a new file inherits who may open it from its folder. Raises `OSError` if that cannot be mended."""
    if sys.platform == "win32":
        import ctypes

        security = ctypes.WinDLL("advapi32", use_last_error=True)

        def access_list(path: str) -> bytes:
            buffer, size = ctypes.create_string_buffer(_LONGEST_DESCRIPTOR), ctypes.c_ulong()
            found = security.GetFileSecurityW(path, _DACL, buffer, len(buffer), ctypes.byref(size))
            return buffer.raw if found else b""  # some file systems keep none

        wanted = access_list(old)
        if wanted and wanted != access_list(new) and not security.SetFileSecurityW(new, _DACL, wanted):
            raise ctypes.WinError(ctypes.get_last_error())


def extended_attributes(fd: int) -> dict[str, bytes]:
    try:
        names = os.listxattr(fd) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(fd, name) for name in names if name not in _OF_THE_CONTENT}
