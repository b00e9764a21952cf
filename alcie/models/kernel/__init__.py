"""The kind `kernel`: word detectors on frozen embeddings, fitted in closed form, and a search for the best caption."""
