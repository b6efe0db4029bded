"""One module for each command. Each exposes `command`, and is listed in `group.COMMANDS`."""
