"""How long an HTTP server asks to be left alone."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds in a `Retry-After` header. A date counts from the response's own `Date`, since clocks differ."""
    value = headers.get("retry-after", "").strip()
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return float(value)
    if (until := _moment(value)) is None:
        return None
    return max(0.0, until - (_moment(headers.get("date", "")) or time.time()))


def _moment(text: str) -> float | None:
    try:
        parsed = parsedate_to_datetime(text)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
