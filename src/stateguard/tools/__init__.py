"""The tool-call guard, which every integration calls. `ToolGuard.begin` in `guard.py` lists the stages of a call."""

from stateguard.rules import Rules
from stateguard.tools.calls import Call, Depends, Edit, Shows
from stateguard.tools.guard import ToolGuard
from stateguard.tools.running import Running

__all__ = ["Call", "Depends", "Edit", "Rules", "Running", "Shows", "ToolGuard"]
