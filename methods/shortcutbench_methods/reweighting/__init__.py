"""Methods that change how much each example or group counts in the loss."""
