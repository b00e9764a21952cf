"""A study's folders, the tidy tables that are read from them, and what notebooks draw with. No torch."""
