"""Linear models of fixed features, which are solved and not trained."""
