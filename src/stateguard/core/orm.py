"""Turn ORM objects and database rows into data that can be hashed. No ORM is imported unless it is in use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from stateguard.core.errors import Misuse, Unverifiable
from stateguard.core.system.workers import on_loop

# Ranges, intervals and the like, which their drivers spell out in full.
_DRIVERS = ("psycopg", "asyncpg", "sqlalchemy.dialects")


def as_data(value: object, *, refresh: bool = True) -> Any:
    """The value with a dict of columns in place of each ORM object or row. Anything else comes back as it is.

    With `refresh`, an object that a SQLAlchemy session has cached is loaded again.
    """
    try:
        return _convert(value, refresh)
    except RecursionError:
        raise Misuse("the value is nested too deeply to hash, or contains itself") from None


def _convert(value: Any, refresh: bool) -> Any:
    kind = type(value)
    if kind in (list, tuple):
        return kind([_convert(item, refresh) for item in value])
    if kind is dict:
        return {key: _convert(item, refresh) for key, item in value.items()}
    if kind is memoryview:
        return bytes(value)
    data = value if kind.__module__ == "builtins" else _unwrapped(value, refresh)
    return value if data is value else _convert(data, refresh)


def _unwrapped(value: Any, refresh: bool) -> Any:
    """What an object of an ORM or a driver holds, one level deep. Any other object comes back as it is."""
    kind = type(value)
    if hasattr(kind, "_sa_class_manager"):
        return _mapped_columns(value, refresh)
    if hasattr(getattr(kind, "_meta", None), "concrete_fields"):  # a Django model
        return {field.attname: getattr(value, field.attname) for field in kind._meta.concrete_fields}
    if kind.__module__ == "django.db.models.query":
        return list(value.all() if refresh else value)
    if kind.__module__.startswith("django.db.models.fields.files"):
        return value.name
    if kind.__module__.startswith("sqlalchemy.engine") and hasattr(kind, "_mapping"):
        return dict(value._mapping)
    if hasattr(kind, "keys") and kind.__module__.startswith(("sqlite3", "sqlalchemy.engine.row", *_DRIVERS)):
        return dict(value)
    if kind.__module__.startswith(_DRIVERS) and not isinstance(value, Mapping | tuple | list | str | int | float):
        return str(value) if any("__str__" in vars(base) for base in kind.__mro__[:-1]) else value
    return value


def _mapped_columns(instance: Any, refresh: bool) -> dict[str, Any] | None:
    """None if the row is gone. Relationships are left out, since they could pull in the whole database."""
    from sqlalchemy import inspect
    from sqlalchemy.exc import InvalidRequestError

    state = inspect(instance)
    names = [column.key for column in state.mapper.column_attrs]
    if refresh and state.persistent:
        # A session answers from its identity map, where an outside change never shows.
        session = state.async_session or state.session
        if state.session.is_modified(instance) or instance in state.session.deleted:
            if not session.autoflush:
                raise Unverifiable(f"the {type(instance).__name__} object has changes that are not flushed")
            _finish(session.flush())
        try:
            _finish(session.refresh(instance, names))
        except InvalidRequestError as error:
            if state.was_deleted or "Could not refresh" in str(error):
                return None
            raise
    elif refresh and state.detached and state.expired:
        raise Unverifiable(f"the {type(instance).__name__} object has expired, and its session is closed")
    return None if state.was_deleted else {name: state.dict[name] for name in names if name in state.dict}


def _finish(pending: Any) -> None:
    """An async session's method gives a coroutine, and a blocking one's gives None."""
    if pending is not None:
        on_loop(pending)
