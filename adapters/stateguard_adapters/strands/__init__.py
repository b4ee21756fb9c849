"""Strands Agents: `Agent(..., plugins=[StateGuard()])`."""

from stateguard_adapters.strands.plugin import StateGuard

__all__ = ["StateGuard"]
