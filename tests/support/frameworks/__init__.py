"""The three real frameworks behind one interface, each with a scripted model."""

from importlib import import_module

from tests.support.frameworks.script import Chat, call

__all__ = ["FRAMEWORKS", "Chat", "call", "chat_class"]

FRAMEWORKS = ["langchain", "openai_agents", "pydantic_ai"]


def chat_class(framework: str) -> type[Chat]:
    return import_module(f"tests.support.frameworks.{framework}_chat").FrameworkChat
