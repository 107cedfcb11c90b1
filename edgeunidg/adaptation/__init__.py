"""Ways to adapt a classifier without labels, behind one contract."""
