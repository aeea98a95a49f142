"""Methods that combine one gradient per group."""
