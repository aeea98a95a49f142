"""A shortcut as a hidden factor, which moves the features in the same way in every class.

On the leading principal components, z = u[class] + v[context] + noise of one covariance. Each
context goes with some class, and an example is hard if that is another class than its own.
"""
