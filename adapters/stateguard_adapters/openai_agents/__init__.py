"""The OpenAI Agents SDK: `agent = protect(Agent(...))`."""

from stateguard_adapters.openai_agents.protection import protect

__all__ = ["protect"]
