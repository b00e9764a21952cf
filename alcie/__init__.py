"""Continual image captioning with an episodic memory."""
