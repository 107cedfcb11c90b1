"""What a stream has learnt, on disk. Nothing here knows of torch."""
