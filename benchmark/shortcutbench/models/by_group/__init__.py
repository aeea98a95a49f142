"""Every group's gradient from one backward pass, for any torch module.

A parameter's gradient is a sum over the rows of the layers that use it. Where each row belongs to
one example, taking that sum group by group costs no more than taking it whole.
"""
