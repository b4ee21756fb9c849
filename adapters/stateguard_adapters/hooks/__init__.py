"""Guard Claude Code, Codex and Gemini CLI through their hooks. Each hook is a new process, so imports are few."""
