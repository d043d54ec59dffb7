"""Benchmarks. Each takes its data as arguments and prints what it measured."""
