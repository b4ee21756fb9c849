"""Google's Agent Development Kit: `App(..., plugins=[StateGuard()])`."""

from stateguard_adapters.google_adk.plugin import StateGuard

__all__ = ["StateGuard"]
