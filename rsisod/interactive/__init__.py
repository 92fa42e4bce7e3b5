"""Outlining what a user points at, and the engine that serves an interactive program."""
