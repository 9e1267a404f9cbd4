"""Looks over all records: which to prune, and the metrics of stuck or dead sessions. Internal."""
