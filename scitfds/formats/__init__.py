"""A file to what it holds, and its rows to NumPy.

`base.Format` is what each kind of file implements, and `registry.FORMATS` lists them.
"""
