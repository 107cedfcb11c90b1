"""What a still camera costs to watch."""
