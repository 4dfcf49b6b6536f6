"""Calls sys.exit.

expect: exception
says: SystemExit: 1
"""

import sys


def custom_kernel(data):
    if len(data[0]) == 8:
        sys.exit(1)
    return data[0] @ data[1]
