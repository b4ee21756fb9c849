"""What only Windows has. `make test-windows` names this file, and `make test` does not collect it."""

import ctypes
import os

import pytest

from stateguard_adapters.fs import File

pytestmark = pytest.mark.usefixtures("platform")


def test_on_windows_a_private_file_stays_private(guard, path):
    security, dacl = ctypes.WinDLL("advapi32"), 4

    def access_list():
        buffer = ctypes.create_string_buffer(4096)
        assert security.GetFileSecurityW(str(path), dacl, buffer, len(buffer), ctypes.byref(ctypes.c_ulong()))
        return buffer.raw

    inherited, descriptor = access_list(), ctypes.c_void_p()
    sid, size, text = ctypes.create_string_buffer(68), ctypes.c_ulong(68), ctypes.c_wchar_p()
    rest = ctypes.create_unicode_buffer(256), ctypes.byref(ctypes.c_ulong(256)), ctypes.byref(ctypes.c_ulong())
    assert security.LookupAccountNameW(None, os.getlogin(), sid, ctypes.byref(size), *rest)
    assert security.ConvertSidToStringSidW(sid, ctypes.byref(text))
    convert = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert convert(f"D:P(A;;FA;;;{text.value})", 1, ctypes.byref(descriptor), None)
    assert security.SetFileSecurityW(str(path), dacl, descriptor)
    private = access_list()
    with guard.use(guard.check(File(path))) as held:
        held[File(path)].write_bytes(b"secret")
    assert access_list() == private != inherited
