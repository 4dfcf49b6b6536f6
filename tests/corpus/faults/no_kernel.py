"""Defines no custom_kernel.

expect: import-error
says: does not define a function custom_kernel
"""
