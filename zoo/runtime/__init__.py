"""The process that a command runs in: its device, its signals, its output and its children."""
