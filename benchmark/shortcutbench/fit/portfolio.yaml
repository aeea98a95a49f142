# What `bench fit` and an audit's fixes try on frozen features. Each block holds keys of a sweep.

shared:
  select: worst_group_acc

# By the training and validation rows whose attribute is known.
groups:
  all: {}
  some: {groups: predicted}
  none: {groups: context}

# Equal weights often leave a large group the worst, so weaker ones are tried too.
runs:
  - method: {name: logistic, weights: none}
  - method: {name: logistic, balance: [0.5, 0.7, 0.85, 1]}

# Further runs, for a table's own columns.
runs_on_columns:
  - method: {name: boosted_trees, weights: none}
  - method: {name: boosted_trees, balance: {grid: [0.5, 0.7, 0.85, 1]}}

# The runs that are ERM, as a pattern of rows.
erm: weights=none
