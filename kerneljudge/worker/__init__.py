"""Hostile: all the code that runs beside a submission, which may rewrite any of it."""
