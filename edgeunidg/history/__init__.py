"""What a site has seen, kept in SQLite, and the answers that it gives."""
