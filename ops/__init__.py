"""Running rung: the local stack, its programs, its logs and its health."""
