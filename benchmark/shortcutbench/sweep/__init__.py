"""From a sweep file to trials and stages, and from those to Ray Tune."""

CHECKPOINT_SECONDS = 300
"""How often a trial saves its state, unless the command says otherwise."""
