"""The Claude Agent SDK: `options = protect(ClaudeAgentOptions(...))`."""

from stateguard_adapters.claude_agent_sdk.protection import protect

__all__ = ["protect"]
