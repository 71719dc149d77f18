"""Benchmarks of how often a result is right."""
