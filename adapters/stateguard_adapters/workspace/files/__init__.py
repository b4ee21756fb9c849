"""What can be said of a file or a repository by itself, without the history."""
