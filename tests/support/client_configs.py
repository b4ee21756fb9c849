"""Configs as each client's users write them, and ways to wrap and read them."""

import json
import os
import re
import tomllib
from pathlib import Path

from stateguard.cli import main
from stateguard_adapters.clients.editing.json_document import JsonDocument

SECRET = "s3cret-Value"
PLAIN = """{
  "mcpServers": {
    "files": {
      "command": "npx",
      "args": ["-y", "files-server", "/srv/donn\\u00e9es"],
      "env": {"API_KEY": "s3cret-Value"}
    },
    "bare": {"command": "bare-server"}
  },
  "zoom": 1.50
}
"""
CLAUDE_CODE = """{
  "numStartups": 12,
  "mcpServers": {
    "files": {
      "type": "stdio",
      "command": "${TOOLS}/files",
      "args": [],
      "env": {}
    }
  },
  "projects": {
    "/srv/one": {
      "mcpServers": {
        "api": {
          "type": "http",
          "url": "${API:-https://api.example}/mcp",
          "headers": {
            "Authorization": "Bearer s3cret-Value",
            "X-Team": "${TEAM}"
          }
        }
      }
    },
    "/srv/two": {"mcpServers": {}}
  }
}"""
CURSOR = """{"mcpServers":{"files":{"command":"files","args":["${workspaceFolder}"],"envFile":".env"},\
"api":{"url":"https://api.example/mcp?key=s3cret-Value"}},"token":"s3cret-Value"}"""
VS_CODE = """// Servers for 日本
{
\t"inputs": [{ "id": "token", "type": "promptString", "password": true }],
\t"servers": {
\t\t"files": {
\t\t\t"command": "./files", // built by make
\t\t\t"args": [
\t\t\t\t// the root
\t\t\t\t"--root=${workspaceFolder}",
\t\t\t],
\t\t\t"cwd": "${workspaceFolder}",
\t\t},
\t\t/* hosted */
\t\t"api": {
\t\t\t"url": "https://api.example/mcp", // production
\t\t\t"type": "http",
\t\t\t"headers": { "Authorization": "Bearer ${input:token}" },
\t\t},
\t},
}
"""
CODEX = """# Settings, café
model = "large"
budget = 1_000

[mcp_servers.files]   # local
command = 'C:\\tools\\files.exe'
args = [
    "--root", # where
    '/srv',
]
startup_timeout_sec = 2.50

[mcp_servers.api]
url = "https://api.example/mcp"
bearer_token_env_var = "API_TOKEN"  # from the vault
env_http_headers = { "X-Team" = "TEAM" }

[profiles.quick]
mask = 0xFF

[mcp_servers.api.http_headers]
X-Key = "s3cret-Value"

[mcp_servers]
inline = { command = "inline-server" }
dotted.command = "dotted-server"
"quoted name".url = 'https://other.example/mcp?token=s3cret-Value'"""
GEMINI = """{
    "theme": "dark",
    "mcpServers": {
        "files": {"command": "files", "args": ["$ROOT"], "cwd": "./tools", "timeout": 3e4},
        "api": {
            "httpUrl": "https://api.example/mcp",
            "headers": {"X-Api-Key": "s3cret-Value"}
        }
    }
}
"""
WINDSURF = """{
  "mcpServers": {
    "files": {"command": "files", "args": ["--token", "s3cret-Value"], "disabled": true},
    "api": {"serverUrl": "https://api.example/mcp", "headers": {"Authorization": "Bearer ${env:TOKEN}"}}
  }
}
"""
ZED = """// Zed settings
{
  "context_servers": {
    "files": {"source": "custom", "command": "files", "args": ["postgresql://me:s3cret-Value@db/app"]},
    "older": {
      "command": {
        "path": "older",
        "env": {"KEY": "s3cret-Value"}
      },
      "settings": {}
    },
    "api": {"url": "http://localhost:3845/mcp"},
  },
}
"""
OPENCODE = """{
  "mcp": {
    "files": {"type": "local", "command": ["npx", "files", "{env:ROOT}"], "enabled": false},
    "api": {
      "type": "remote",
      "url": "https://api.example/mcp",
      "oauth": false,
      "headers": {"Authorization": "Bearer s3cret-Value"}
    }
  }
}
"""
OPENCODE_V2 = """{
  // newer format
  "mcp": {"timeout": {"startup": 5}, "servers": {"files": {"type": "local", "command": ["files"]},},},
}
"""

# Place (under the home folder, or else the project), client, number of servers, text.
SAMPLES = [
    ("~/.config/Claude/claude_desktop_config.json", "Claude Desktop", 2, PLAIN),
    ("~/.claude.json", "Claude Code", 2, CLAUDE_CODE),
    (".mcp.json", "Claude Code", 2, PLAIN),
    ("~/.cursor/mcp.json", "Cursor", 2, CURSOR),
    (".cursor/mcp.json", "Cursor", 2, CURSOR),
    ("~/.config/Code/User/mcp.json", "VS Code", 2, VS_CODE),
    ("~/.config/Code/User/profiles/4f2/mcp.json", "VS Code", 2, VS_CODE),
    (".vscode/mcp.json", "VS Code", 2, VS_CODE),
    ("~/.copilot/mcp-config.json", "VS Code", 2, PLAIN),
    ("~/.codex/config.toml", "Codex", 5, CODEX),
    (".codex/config.toml", "Codex", 5, CODEX),
    ("~/.gemini/settings.json", "Gemini CLI", 2, GEMINI),
    (".gemini/settings.json", "Gemini CLI", 2, GEMINI),
    ("~/.codeium/windsurf/mcp_config.json", "Windsurf", 2, WINDSURF),
    ("~/.config/devin/mcp_config.json", "Windsurf", 2, WINDSURF),
    ("~/.config/zed/settings.json", "Zed", 3, ZED),
    ("~/.config/opencode/opencode.json", "opencode", 2, OPENCODE),
    (".opencode/opencode.jsonc", "opencode", 1, OPENCODE_V2),
]


def save(place, content):
    """Write a config from bytes, text, or a table of servers."""
    if os.name == "nt":  # where these clients keep on Windows what they keep in ~/.config elsewhere
        place = re.sub(r"^~/\.config/(?=Claude/|Code/)", "~/AppData/Roaming/", str(place))
    path = Path(place).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps({"mcpServers": content}, indent=2) + "\n"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def in_a_string(path):
    """A path as JSON and TOML spell it between quotes."""
    return json.dumps(str(path))[1:-1]


def load(path):
    """A config as data."""
    text = path.read_text("utf-8-sig")
    return tomllib.loads(text) if path.suffix == ".toml" else JsonDocument(text).get()


def servers(path):
    """The `mcpServers` of a config."""
    return load(path)["mcpServers"]


def option(entry, flag):
    """The value that a wrapped entry gives one of the proxy's options."""
    return entry["args"][entry["args"].index(flag) + 1]


def wrap(*arguments):
    """Run `stateguard wrap --yes` in this process, and return its exit status."""
    return main(["wrap", "--yes", *map(str, arguments)])


def unwrap(*arguments):
    """Run `stateguard unwrap --yes` in this process, and return its exit status."""
    return main(["unwrap", "--yes", *map(str, arguments)])
