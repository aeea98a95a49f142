"""Methods that use CLIP's text tower."""
