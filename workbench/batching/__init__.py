"""Ids to batches: streams, blocks, padding and order."""
