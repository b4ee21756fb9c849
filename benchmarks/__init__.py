"""Benchmarks. `make bench` runs them all and writes their pages into benchmarks/results."""
