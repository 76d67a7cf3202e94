"""The compiled loops of the loader. Each names its plain version."""
