"""Approve a paused conversation from a new process: FRAMEWORK FOLDER guarded|unguarded."""

import json
import sys
from pathlib import Path

from tests.support.frameworks import chat_class
from tests.support.frameworks.tools import file_tools

framework, folder, guarded = sys.argv[1], Path(sys.argv[2]), sys.argv[3] == "guarded"
chat = chat_class(framework)(folder, file_tools(guarded), guarded=guarded, approve=["write_file", "run_script"])
print(json.dumps(chat.resume()))
