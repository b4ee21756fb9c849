"""What is stored of a conversation: the replies that the agent was given, and its writes."""
