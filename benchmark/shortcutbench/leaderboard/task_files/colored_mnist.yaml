version: 1
summary: Pairs of digits, in their own colour in 99.5% of training.
shift: planted
metric: test.acc
dataset: {name: colored_mnist, variant: cnc, subsample: {val: 2500}}
model: {backbone: {name: mlp, widths: [64, 32]}, image_size: 14, tuning: full}
train: {steps: 300, batch_size: 128, optimizer: adam, lr: {loguniform: [5e-4, 1.5e-2]}, warmup: 0.1, eval_every: 50}
select: mean_group_acc
tracks:
  none: {dataset: {subsample: null, validation_mix: train}, select: worst_class_acc}
  validation: {}
  training: {}
for_methods_with:
  needs_frozen_encoder: {model: {backbone: identity, tuning: head}}
  auxiliary:
    method:
      auxiliary: {tuning: full, train: {steps: 100, batch_size: 128, lr: 0.003}}
  environments: {train: {sampler: every_group}}
  boosted_trees: {method: {max_rounds: 40, shrinkage: 0.3}}
full:
  model: {backbone: lenet, image_size: 32}
  train: {steps: 5000}
