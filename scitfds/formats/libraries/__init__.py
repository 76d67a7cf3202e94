"""Formats that an optional library reads. `adapter.py` has what they share, and `known.py` lists
them. Each other module imports its library, and is imported only once a file needs it.
"""
