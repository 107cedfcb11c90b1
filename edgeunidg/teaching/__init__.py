"""Labelled examples, the memory that uses them, what to ask, and when not to be trusted. All in numpy."""
