from shortcutbench import Method


class ERM(Method):
    """Empirical risk minimisation: the mean cross-entropy of naturally sampled batches."""

    name = "erm"
    citation = "Vapnik, Statistical Learning Theory, 1998"
