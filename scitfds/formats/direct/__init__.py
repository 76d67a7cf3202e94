"""Reading boxes of arrays straight from their files, once a library has said where they lie."""
