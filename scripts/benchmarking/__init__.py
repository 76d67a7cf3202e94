"""What scripts/benchmark runs. docs/performance.md has the method."""
