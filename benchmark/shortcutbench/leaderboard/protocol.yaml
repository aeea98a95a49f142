# The benchmark's protocol. docs/benchmark.md gives the reasons.
search: {draws: 6, seeds: 1, method_spaces: true}
seeds: [0, 1, 2, 3, 4]

# The source of groups `context` was designed on this task.
also_without: waterbirds

group_methods:
  train: {group_margin: {choice: [0, 0.25, 0.5]}}

contenders:
  # These search the margin in the place of their own way of favouring small groups.
  - {name: cgd, run: {method: {adjustment: 0}}}
  - {name: logit_adjustment, run: {method: {by: group, eta: 1}}}
  # These have no training logits to shift. Their group weights go as far beyond balance instead.
  - {name: logistic, run: {method: {balance: {choice: [1, 1.25, 1.5]}}}}
  - {name: boosted_trees, run: {method: {balance: {choice: [1, 1.25, 1.5]}}}}
  - name: group_head
    run: {method: {balance: {choice: [[1], [1.25], [1.5]]}}, train: {group_margin: 0, sampler: balanced}}

  # The same methods without group labels.
  - {name: logit_adjustment, run: {method: {by: class}}}
  - {name: logistic, run: {method: {weights: classes}}}
  - {name: boosted_trees, tracks: [none], run: {method: {weights: classes}}}
  - {name: dpe+classes, run: {method: {subsets: classes}}}

  # A smaller alpha than the paper's, since at 0.5 no round is far from uniform sampling.
  - name: curriculum
    run: {method: {alpha: {loguniform: [0.01, 0.3]}, beta: {uniform: [0.25, 1.25]}}}
  # As its authors' launch scripts run it on Waterbirds.
  - name: cpt+authors_script
    run: {method: {form: epo}, train: {sampler: {name: every_group, power: 2}}}

  # Options of the recipe. The adapter alone is the control for all that need features to train.
  - {name: erm+weight_averaging, run: {train: {weight_averaging: 0.75}}}
  - {name: erm+adapter, like: [needs_trained_features]}
  - {name: erm+lp_ft, like: [needs_trained_features], run: {train: {linear_probing: 0.3}}}

  # Inferred groups, which also select. The first is as `bench fit` runs it, with its own folds.
  - name: logistic+context
    tracks: [none]
    run: {method: {penalty: null}, groups: context, select: worst_group_acc}
  - name: group_dro+context
    tracks: [none]
    run: {groups: context, select: worst_group_acc}
  - name: group_dro+xrm
    tracks: [none]
    run: {groups: {name: xrm, train: {lr: 0.003}}, select: worst_group_acc}
