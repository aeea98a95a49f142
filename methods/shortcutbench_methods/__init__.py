"""The built-in methods, one a file, registered through entry points."""
