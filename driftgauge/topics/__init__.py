"""One-off work on a topic: peek, send, inspect."""
