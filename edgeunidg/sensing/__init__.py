"""What a region's pictures and labels mean over time: their status, and what may be learnt from them."""
