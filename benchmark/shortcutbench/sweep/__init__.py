"""From a sweep file to trials and stages, and from those to Ray Tune."""
