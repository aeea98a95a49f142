"""One trial: its method, its recipe and the training loop."""
