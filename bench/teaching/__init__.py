"""`bench streams --budgets`: what a few labels gain."""
