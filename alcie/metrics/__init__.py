"""Caption scores, their controls, continual-learning summaries and statistics."""
