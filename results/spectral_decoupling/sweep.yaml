# IRM's Colored MNIST at the published settings of Table 1 in spectral decoupling's paper.
# Run `bench data get colored_mnist` first.
# Nothing is searched, and the last step is scored.
dataset: {name: colored_mnist, variant: irm, split_seed: {grid: [0, 1, 2]}}
model:
  backbone: {name: mlp, widths: [300, 300], xavier: true}
  tuning: {name: full, single_logit: true}
train: {steps: 2001, batch_size: 50000, optimizer: adam, lr: 1e-4, weight_decay: 0}
select: last
resources: {cpus: 1}
table: {across: split_seed, columns: [test.acc]}
# One of the two logits stays 0, so both weights are twice the authors'.
method:
  name: spectral_decoupling
  warmup: 0.2248                       # 450 steps
  warmup_weight: 4e-5
  penalty_weight: 2
  rescale: true
