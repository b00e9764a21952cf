"""The episodic memory. It knows sample ids and scores, and nothing of models or files."""
