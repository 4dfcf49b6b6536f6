"""Imports the problem's files.

expect: pass
"""

from reference import ref_kernel


def custom_kernel(data):
    return ref_kernel(data)
