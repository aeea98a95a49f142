"""The methods as losses and samplers, for a PyTorch loop or transformers' Trainer."""
