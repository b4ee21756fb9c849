"""Pydantic AI: `Agent(..., capabilities=[StateGuard()])`."""

from stateguard_adapters.pydantic_ai.capability import StateGuard

__all__ = ["StateGuard"]
