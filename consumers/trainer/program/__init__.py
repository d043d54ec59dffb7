"""The programs that a worker runs as child processes, and all that needs torch."""
