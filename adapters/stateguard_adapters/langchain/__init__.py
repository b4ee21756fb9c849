"""LangChain and LangGraph: `create_agent(..., middleware=[StateGuard()])`."""

from stateguard_adapters.langchain.middleware import StateGuard

__all__ = ["StateGuard"]
