"""`bench fit`, and the portfolio of cheap methods that it shares with the audit."""
