"""Endless streams: from the blocks of a whole window to those that compute only what each hop adds.

The blocks are cut down, not lowered again, so every code stays what it is in the design for the whole window.
"""
