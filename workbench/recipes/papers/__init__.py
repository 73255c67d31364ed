"""Whole experiments by name: their settings, their published figures, and the table that a run ends with."""
