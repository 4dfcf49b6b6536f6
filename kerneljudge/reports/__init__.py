"""Views of a result record."""
