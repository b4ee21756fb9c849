"""Guard the records behind a set of tools: remember each read, and repeat it before a write. This knows no MCP.

Any difference in what the agent read refuses a write, unless one of a few excuses lets it go. Names are used only to
excuse, so a name that is not understood costs one more read and never a lost update.

`conversation` is the way in. A write then goes through the stages of `writing.write`, whose decisions are in `judging`.
"""
