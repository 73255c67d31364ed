"""Tokens and ids as flat arrays, vocabularies, and their on-disk cache."""
