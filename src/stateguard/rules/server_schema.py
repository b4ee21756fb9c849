"""The part of the rules format that holds settings for one MCP server."""

from typing_extensions import TypedDict


class ServerSettings(TypedDict, total=False):
    """A `[server.NAME]` table."""

    preset: str
    infer: bool
