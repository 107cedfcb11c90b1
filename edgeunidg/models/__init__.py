"""The classifier, its source statistics, and the file that holds them."""
