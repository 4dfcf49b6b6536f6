"""Trusted: starts workers, confines them, watches their limits and ends them."""
