# What `bench fit` and an audit's fixes try on frozen features. Each block holds keys of a sweep.

shared:
  select: worst_group_acc

# By the training and validation rows whose attribute is known.
groups:
  all: {}
  some: {groups: predicted}
  none: {groups: context}

# For any features, and further ones for a table's own columns.
runs:
  any:
    - method: {name: logistic, weights: none}
    - method: logistic
  columns:
    - method: {name: boosted_trees, weights: none}
    - method: {name: boosted_trees, level: true}

# Between ERM and equal weights, which often leave a large group the worst.
front:
  any:
    - method: {name: logistic, balance: [0.5, 0.7, 0.85]}
  columns:
    - method: {name: boosted_trees, balance: {grid: [0.5, 0.7, 0.85]}}

# The runs that are ERM, as a pattern of rows.
erm: weights=none
