"""Methods that ask a predictor to behave alike in every environment."""
