"""ModelNet40 as PointNet sampled it."""
