"""Each task as its targets, its loss, its metrics and its trivial baseline. Nothing here trains."""
