"""CrewAI: `crew = protect(Crew(...))`, or the same for one `Agent`."""

from stateguard_adapters.crewai.protection import protect

__all__ = ["protect"]
