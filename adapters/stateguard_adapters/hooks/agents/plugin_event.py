"""The events of an agent that has no command hooks. It loads a plugin of ours, which runs the hook in their place."""

from __future__ import annotations

from typing import ClassVar

from stateguard_adapters.hooks.agents.event import WITH_FAILURES, Event


class PluginEvent(Event):
    """A payload from `plugins/run_hook.js`. Installed plugins outlive an upgrade, so its fields stay as they are."""

    phases: ClassVar = {**WITH_FAILURES, "BeforeModel": "turn"}

    def output(self) -> str | None:
        return None if self.payload.get("has_attachment") else super().output()
