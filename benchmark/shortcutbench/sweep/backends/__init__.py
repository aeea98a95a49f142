"""Where jobs run: in this process, in a Ray instance of our own, or on a Ray cluster."""
