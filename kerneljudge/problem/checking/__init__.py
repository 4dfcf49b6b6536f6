"""Compares outputs within a tolerance, and describes where they differ."""
