"""Figures, chosen by what the records hold. `gallery` lists them."""
