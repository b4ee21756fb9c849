"""What the decorators and the packages of the frameworks share. Nothing here is public, or names a framework.

A framework's package describes each tool as an `AgentTool` and each call's place in its conversation as a `Frame`.
From those, `invocation` chooses the `checks` that apply, and runs the tool between them.
"""
