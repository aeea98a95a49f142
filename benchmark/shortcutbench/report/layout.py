"""The `table` block of a sweep file: which rows and columns its table has."""

from shortcutbench.settings import Settings


class Layout(Settings):
    pass
