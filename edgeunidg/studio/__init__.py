"""What the page can see and do. docs/api.md describes it, and `streams/web` serves it."""
