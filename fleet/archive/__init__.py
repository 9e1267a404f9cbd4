"""Ended sessions as bundles and Parquet, in a folder or a bucket."""
