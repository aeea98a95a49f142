# What `bench fit` and an audit's fixes try on frozen features. Each block holds keys of a sweep.

shared:
  select: worst_group_acc
  train: {steps: 500, batch_size: 64, optimizer: adam, lr: 0.003}

# By the training and validation rows whose attribute is known.
groups:
  all: {}
  some: {groups: predicted}
  none: {groups: xrm}

runs:
  - method: erm
  - method: balanced

# Further runs, for a table's own columns.
runs_on_columns: []
