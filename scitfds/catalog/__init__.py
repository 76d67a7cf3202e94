"""Pages and previews of built datasets."""
