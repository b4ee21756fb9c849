"""Declare what a Python function shows to the agent, and what it depends on."""

from stateguard_adapters.decorators.conversations import conversation, turn
from stateguard_adapters.decorators.declaring import depends, shows
from stateguard_adapters.decorators.inside import asking, holding, observed

__all__ = ["asking", "conversation", "depends", "holding", "observed", "shows", "turn"]
