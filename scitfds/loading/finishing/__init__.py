"""In what form: transforms, padding and structure. It knows nothing of where values came from."""
