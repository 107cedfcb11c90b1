"""Labelled folders, and making a model from them."""
