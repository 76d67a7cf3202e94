"""ShapeNet's part segmentation set as PointNet sampled it."""
