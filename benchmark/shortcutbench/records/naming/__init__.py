"""The labels that are made of a trial's settings, and the patterns that match those."""
