"""The history of the work that exists nowhere else, under both the hooks and the frameworks' shell tools."""
