"""Predicting: a `Predictor` for the user's own loop, and the pipeline from cameras to sinks."""
