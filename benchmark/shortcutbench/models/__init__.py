"""Backbones, and the tunings that say what is trainable."""
