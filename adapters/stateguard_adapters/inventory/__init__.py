"""List each tool of an agent with what guards it: `print(inventory(agent))`, `inventory(agent).assert_guarded()`."""

from stateguard_adapters.inventory.listing import Inventory, ListedTool, ainventory, inventory

__all__ = ["Inventory", "ListedTool", "ainventory", "inventory"]
