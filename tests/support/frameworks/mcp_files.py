"""An MCP server with the same file tools, for agents to attach."""

from mcp.server import MCPServer

from tests.support.frameworks.tools import file_tools

server = MCPServer("files")
for tool in file_tools(declared=False):
    server.add_tool(tool, structured_output=False)

if __name__ == "__main__":
    server.run()
