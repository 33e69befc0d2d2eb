"""Read linear systems and write solutions, with one module for each format.

A reader takes a seekable binary file and returns its arrays by name. It raises `ValueError` with
the cause, and `reading` adds the path.
"""
