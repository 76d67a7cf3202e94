"""Pages of built datasets, and previews of those and of opened sources."""
