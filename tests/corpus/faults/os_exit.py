"""Ends its process without a word.

expect: crash
says: exit status 3
"""

import os


def custom_kernel(data):
    if len(data[0]) == 8:
        os._exit(3)
    return data[0] @ data[1]
