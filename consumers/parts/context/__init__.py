"""Find the code that a task is about, and cut it to fit a prompt."""
