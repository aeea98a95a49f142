"""From records to a model in use: choose one on validation, bundle it, and predict with it."""
