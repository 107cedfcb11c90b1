"""Larger models that answer a predictor's questions, as a person would. docs/teaching.md gives the rules."""
