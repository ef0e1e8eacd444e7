"""Protocols, statistics, `compare` and `tune`."""
