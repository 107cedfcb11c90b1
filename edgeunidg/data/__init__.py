"""Labelled pictures on disk: class folders, tables of labels, and their split."""
