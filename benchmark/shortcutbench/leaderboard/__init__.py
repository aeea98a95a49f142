"""The benchmark: fixed tasks, one protocol, stored baselines, and their ranking."""
