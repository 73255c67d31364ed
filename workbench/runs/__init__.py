"""Run records, and the tables and plots that are made from runs and their models."""
