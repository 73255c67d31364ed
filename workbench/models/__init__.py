"""Encoders, heads and the loss. They know nothing of training."""
