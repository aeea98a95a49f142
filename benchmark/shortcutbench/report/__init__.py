"""Listings and tables, computed from records."""
