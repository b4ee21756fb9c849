"""For `status`: what guards the writes of a pinned server, and what the audit log says happened to them."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from stateguard.core.errors import Misuse
from stateguard.core.system.audit import AuditLog
from stateguard.rules import Rules
from stateguard_adapters.mcp.pins.entries import TOOLS
from stateguard_adapters.mcp.pins.pinned import Pins
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.reports.coverage import warning, writes

_OUTCOMES = {"pass": "verified", "blind_write": "blind", "refusal": "refused", "observed": "observed"}


class History:
    """The audit log, by server."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._assumed: dict[str, bool] = {}
        for event in AuditLog().events():
            kind, name, rest = [*str(event.get("scope")).split("/", 2), "", ""][:3]
            if kind == "mcp" and rest != "pins":
                self._counts[name][_OUTCOMES.get(event["event"], "")] += 1
                if event["event"] == "coverage":
                    self._assumed[name] = event.get("assume_reads") is True

    def of(self, name: str, pins: Pins, rules: Rules) -> dict[str, Any]:
        """A server's writes, judged with the flags that its proxy last ran with."""
        family, tables = name.partition("@")[0], rules.data.get("server", {})
        settings: Any = {
            **tables.get(family, {}),
            **({"assume_reads": self._assumed[name]} if name in self._assumed else {}),
        }
        counts = {outcome: self._counts[name][outcome] for outcome in _OUTCOMES.values()}
        try:
            catalog = Catalog(
                Rules({**rules.data, "server": {family: settings}}), family, pins.main(TOOLS.name), pins.info
            )
        except Misuse as error:
            return {"operations": [], "writes": counts, "warning": str(error)}
        operations = [cover.to_data() for cover in writes(catalog)]
        return {"operations": operations, "writes": counts, "warning": warning(catalog)}
