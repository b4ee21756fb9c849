"""LiteLLM's MCP gateway: `callbacks: stateguard_adapters.litellm.guard` under `litellm_settings`."""

from stateguard_adapters.litellm.gateway import StateGuard

__all__ = ["StateGuard", "guard"]


def __getattr__(name: str) -> StateGuard:
    """`guard` is made when LiteLLM asks for it, so that importing this module guards nothing."""
    if name != "guard":
        raise AttributeError(name)
    globals()[name] = made = StateGuard()
    return made
