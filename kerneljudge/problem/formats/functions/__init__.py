"""A problem that is made of plain functions, for `kerneljudge.compare`."""
