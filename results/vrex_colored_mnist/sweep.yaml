# V-REx on IRM's Colored MNIST, at the published settings of Table 2 in Fishr's paper.
# Run `bench data get colored_mnist` first.
# Nothing is searched, and the last step is scored.
# As in the papers, each run draws the colours and the label noise afresh.
dataset: {name: colored_mnist, variant: irm, split_seed: {grid: [0, 1, 2]}}
model:
  backbone: {name: mlp, widths: [390, 390], xavier: true}
  tuning: {name: full, single_logit: true}
train:
  steps: 501
  batch_size: 50000
  optimizer: adam
  lr: 0.0004898536566546834
  weight_decay: 0.00221589136          # twice the authors' factor on the sum of squares
select: last
resources: {cpus: 1}
table: {across: split_seed, columns: [test.acc]}
# The variance of two risks is a quarter of their squared difference, so both weights are 4 times.
method:
  name: vrex
  warmup: 0.379                        # 190 steps
  reset_optimizer: false
  warmup_weight: 4
  penalty_weight: 365028.7445246361
