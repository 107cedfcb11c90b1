"""`bench streams`: accuracy on streams like a real camera's."""
