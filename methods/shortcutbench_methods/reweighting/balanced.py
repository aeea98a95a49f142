from shortcutbench import Method, Sampler


class Balanced(Method):
    """ERM on batches that draw every group equally often.

    The other group methods also sample groups evenly, so this baseline shows how much of their
    gain is the sampler's. Only its sampler reads group labels.
    """

    name = "balanced"
    citation = "Idrissi, Arjovsky, Pezeshki and Lopez-Paz, CLeaR 2022, arXiv 2110.14503"
    sampler = Sampler(name="balanced")
