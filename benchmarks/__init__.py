"""Measurements of kerneljudge itself. Run each as `python -m benchmarks.NAME`."""
