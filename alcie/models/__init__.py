"""Captioners, their cached features, and the embedders that selection uses."""
