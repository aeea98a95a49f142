"""Methods that train on blends of images."""
