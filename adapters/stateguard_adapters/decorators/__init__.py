"""Declare what a Python function shows to the agent, and what it depends on."""

from stateguard_adapters.decorators.declaring import asking, conversation, depends, shows, turn
from stateguard_adapters.decorators.inside import holding, observed

__all__ = ["asking", "conversation", "depends", "holding", "observed", "shows", "turn"]
