"""Task files and record files to `Examples`, one format a file."""
