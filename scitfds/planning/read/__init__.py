"""The last stage: a `Table` for each way of reading a source, and the parts that a build reads."""
