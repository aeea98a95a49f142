"""Methods that need no group labels on the training split."""
