version: 1
summary: Hospital readmission, tested on emergencies, which training never sees.
shift: real
role: no_harm
metric: test_ood.acc
dataset: readmission
model: {backbone: {name: mlp, widths: [64, 32]}, tuning: full}
train: {steps: 300, batch_size: 128, optimizer: adam, lr: {loguniform: [5e-4, 1.5e-2]}, warmup: 0.1, eval_every: 50}
select: acc
tracks:
  none: {}
  validation: {}
  training: {}
for_methods_with:
  needs_frozen_encoder: {model: {backbone: identity, tuning: head}}
  auxiliary:
    method:
      auxiliary: {train: {steps: 100, batch_size: 128, lr: 0.01}}
  environments: {train: {sampler: every_environment}}
full:
  train: {steps: 5000, batch_size: 512}
