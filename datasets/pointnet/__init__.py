"""What the datasets of PointNet's three archives share."""
