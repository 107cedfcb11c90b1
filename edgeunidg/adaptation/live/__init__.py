"""`unidg-live`: UniDG for a camera, with a file for each idea in docs/methods.md."""
