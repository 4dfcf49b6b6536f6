"""Turns measured windows into scores. Nothing here can reach a device or a clock."""
