"""What a few labels gain at real sites: from nothing in `bench sites`, and over a model in `bench streams --budgets`."""
