"""What a few labels gain at real sites: from nothing, and over a given model."""
