"""Decoding, resizing, comparing and augmenting pictures. All in numpy and Pillow."""
