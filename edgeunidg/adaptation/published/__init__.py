"""UniDG as published, and the paper's baselines."""
