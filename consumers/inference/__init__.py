"""Inference makes the calls: to a local model in a child process, or to any `url`."""
