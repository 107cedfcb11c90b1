"""The live page and its routes."""
