"""BLIP-2: a frozen vision tower, a trainable Q-Former and projection, and a language model."""
