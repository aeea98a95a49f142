"""Methods that read, from a weak auxiliary model, how biased each training example is."""
