"""Seeded fuzzers. `python -m fuzz --help` says how to run them, and targets.mk does so."""
