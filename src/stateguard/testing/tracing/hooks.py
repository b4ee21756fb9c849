"""Tell listeners of each operation in this process, just before it and just after.

No one mechanism sees them all. Stand-ins for the built-in functions see `stat` and its kin, which raise no audit
event. A profile function sees the methods of open files and of SQLite connections. An audit hook sees launches, and
opens made from C.
"""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FrameType, ModuleType
from typing import Any, Literal, Protocol

from stateguard.testing.tracing import gaps, statements
from stateguard.testing.tracing.operations import (
    AUDIT_EVENTS,
    FILE_METHODS,
    Kind,
    Operation,
    file_functions,
    locate,
    of_function,
)
from stateguard.testing.tracing.source import is_users, note_handover, responsible

Side = Literal["before", "after"]


class Listener(Protocol):
    """Hears of the operations of every thread, between `listen` and `stop`."""

    def wants(self, operation: Operation) -> bool:
        """Whether `reach` is to be told of this operation. Its source is not known yet."""

    def reach(self, side: Side, operation: Operation) -> None:
        """The operation is about to run, or has run. Its thread waits until this returns."""

    def miss(self, what: str) -> None:
        """Something was done that cannot be looked into."""


class _Thread(threading.local):
    unseen = False
    #: The method call that the profile function last reported, and what must hear of its return.
    method: tuple[Any, Callable[[], None]] | None = None
    #: Makes this thread's calls that take a lock, given the function and its arguments.
    lock_with: Callable[..., Any] | None = None


_listeners: list[Listener] = []
_thread = _Thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_listeners.clear)


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """What this thread does meanwhile is not reported."""
    previous, _thread.unseen = _thread.unseen, True
    try:
        yield
    finally:
        _thread.unseen = previous


def route_locks(lock_with: Callable[..., Any]) -> None:
    """Have this thread's `flock`, `lockf` and `fcntl` calls made by a function, while anyone listens."""
    _thread.lock_with = lock_with


def _begin(describe: Callable[[], Operation], frame: FrameType | None) -> Callable[[], None]:
    """Report that an operation is about to run. Returns what reports that it has."""
    with unseen():
        try:
            operation = describe()
        except (OSError, TypeError, ValueError):  # bad arguments: the real function will say so
            return lambda: None
        if not (listeners := [listener for listener in _listeners if listener.wants(operation)]):
            return lambda: None
        operation = replace(operation, source=responsible(frame), connection=None)

    def reach(side: Side) -> None:
        with unseen():
            for listener in listeners:
                listener.reach(side, operation)

    _profile_this_thread()
    reach("before")
    return lambda: reach("after")


class _StandIn:
    """Acts as a built-in function does: it does not bind in a class, and it is in `os.supports_dir_fd`."""

    def __init__(self, function: Any, kind: Kind) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.kind = kind

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if self.kind == "lock" and _thread.lock_with:
            return _thread.lock_with(self.function, *args)
        if not _listeners or _thread.unseen:
            return self.function(*args, **options)
        end = _begin(lambda: of_function(self.function.__name__, self.kind, args, options), sys._getframe(1))
        try:
            with unseen():
                return self.function(*args, **options)
        finally:
            end()

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function

    def __hash__(self) -> int:
        return hash(self.function)

    def __reduce__(self) -> Any:
        return _original, (self.function.__module__, self.function.__name__)


def _original(module: str, name: str) -> Any:
    return getattr(__import__(module), name)


_STAND_INS = {id(function): _StandIn(function, kind) for function, kind in file_functions().items()}
_NAMES = {*FILE_METHODS, *statements.METHODS, *gaps.METHODS, *(function.__name__ for function in file_functions())}


def _rebind(replacements: dict[int, Any]) -> None:
    """Replace objects under every name that a module has for them, which covers `from os import stat`."""
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and name not in (os.name, "_io"):
            namespace = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
            for key, value in list(namespace.items()):
                if id(value) in replacements:
                    namespace[key] = replacements[id(value)]


def _miss(what: str | None) -> None:
    for listener in _listeners if what else ():
        listener.miss(str(what))


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if _listeners and event in gaps.AUDIT_EVENTS and not _thread.unseen:
        _miss(gaps.AUDIT_EVENTS[event](*args))
    if _listeners and event in AUDIT_EVENTS and not _thread.unseen:
        frame = sys._getframe().f_back
        launched_twice = event == "os.posix_spawn" and frame and frame.f_globals.get("__name__") == "subprocess"
        if not launched_twice and not _thread.method:
            _begin(lambda: AUDIT_EVENTS[event](*args), frame)


def _profile(frame: FrameType, event: str, function: Any) -> None:
    if not _listeners:
        sys.setprofile(None)
    elif event == "call":
        if frame.f_code.co_name == "__init__":
            note_handover(frame)
        elif frame.f_code.co_name == "execute" and not _thread.unseen:
            _miss(gaps.of_frame(frame))
    elif event == "return" or _thread.unseen:
        pass
    elif event == "c_call":
        if function.__name__ in _NAMES:  # nearly every call ends here
            _begin_built_in(frame, function)
    elif _thread.method and _thread.method[0] == function:  # it has returned or raised
        end, _thread.method = _thread.method[1], None
        end()


def _begin_built_in(frame: FrameType, function: Any) -> None:
    """Report the call of a built-in function or method that no stand-in has seen."""
    if (kind := FILE_METHODS.get(function.__name__)) and isinstance(function.__self__, io.IOBase):
        _thread.method = function, _begin(lambda: Operation(kind, (locate(function.__self__),)), frame)
    elif connection := statements.connection_of(function):
        _thread.method = function, _begin(lambda: statements.of_method(function, connection), frame)
    elif (stand_in := _STAND_INS.get(id(function))) and stand_in.kind == "stat" and is_users(frame):
        # Kept in a default argument or a closure. A profile function is not given the arguments.
        _thread.method = function, _begin(lambda: Operation("stat", ()), frame)
    else:
        _miss(gaps.of_function(function))


def profiles_this_thread() -> bool:
    """False if another profiler has taken the place."""
    return sys.getprofile() is _profile


def _profile_this_thread() -> None:
    if sys.getprofile() is None:
        _thread.method = None
        sys.setprofile(_profile)


@functools.cache
def _add_audit_hook() -> None:
    sys.addaudithook(_audit)  # Python cannot remove one; without listeners it returns at once


def listen(listener: Listener) -> None:
    """Start telling a listener. The first one puts the stand-ins in place."""
    _add_audit_hook()
    if not _listeners:
        _rebind(_STAND_INS)
        if threading.getprofile() is None:
            threading.setprofile(_profile)
    if listener not in _listeners:
        _listeners.append(listener)
    _profile_this_thread()


def stop(listener: Listener) -> None:
    """Stop listening. The last to stop puts every function back, in modules imported meanwhile too."""
    if listener in _listeners:
        _listeners.remove(listener)
    if not _listeners:
        if sys.getprofile() is _profile:
            sys.setprofile(None)
        if threading.getprofile() is _profile:
            threading.setprofile(None)
        statements.forget()
        _rebind({id(stand_in): stand_in.function for stand_in in _STAND_INS.values()})
