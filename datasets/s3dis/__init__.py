"""PointNet's indoor blocks from S3DIS."""
