"""A study's folders: writing, resuming and reading them."""
