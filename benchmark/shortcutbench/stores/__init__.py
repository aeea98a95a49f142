"""Fetch and publish work. On a plain folder each function does nothing, since all is there."""
