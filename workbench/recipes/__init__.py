"""Whole training stages, from files to saved models."""
