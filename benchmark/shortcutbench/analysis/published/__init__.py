"""The papers' published figures."""
