"""Methods that retrain the head of a finished ERM model."""
