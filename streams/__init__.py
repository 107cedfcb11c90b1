"""Frames in, records out. Nothing here knows of torch."""
