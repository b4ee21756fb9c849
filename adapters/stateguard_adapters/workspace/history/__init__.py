"""The record of each version and each change, which is kept whoever made them and whatever a command meant."""
