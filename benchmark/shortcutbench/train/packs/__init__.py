"""Many small trials, trained as one under `torch.vmap`."""
