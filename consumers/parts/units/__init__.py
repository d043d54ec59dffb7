"""Code as something to learn from: its API, its degraded forms, and datasets of it."""
