"""Works out what one example is in any source, and presents the source as tables.

files -> survey (the tree) -> members, rows, ties (what an example is) -> tables -> planning
"""
