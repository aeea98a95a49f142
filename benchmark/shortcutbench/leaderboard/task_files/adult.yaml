version: 1
summary: High incomes in a census, few of which are women's.
shift: real
metric: test.worst_group_acc
dataset: adult
model: {backbone: {name: mlp, widths: [64, 32]}, tuning: full}
train: {steps: 300, batch_size: 128, optimizer: adam, lr: {loguniform: [5e-4, 1.5e-2]}, warmup: 0.1, eval_every: 50}
select: worst_group_acc
tracks:
  none: {select: worst_class_acc}
  validation: {}
  training: {}
for_methods_with:
  needs_frozen_encoder: {model: {backbone: identity, tuning: head}}
  auxiliary:
    method:
      auxiliary: {train: {steps: 100, batch_size: 128, lr: 0.01}}
  environments: {train: {sampler: every_group}}
full:
  train: {steps: 5000, batch_size: 512}
