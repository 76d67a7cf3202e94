"""Works out what one example is in any source, in four stages.

1. `survey`: which files there are, and what they hold.
2. `propose`: the one plausible reading of them, or an `Ambiguity` that lists several.
3. `decide`: applies the user's `Choices` and gives a `Conversion`, or prints commands to pick from.
4. `read`: the rows of a conversion, as NumPy.
"""
