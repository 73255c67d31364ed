"""Perplexity, prediction and generation."""
