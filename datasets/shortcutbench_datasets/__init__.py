"""The built-in datasets, registered through entry points."""
