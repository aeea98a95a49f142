# How much of the benefit of group labels is left without them? Every source of groups is tried
# under three methods, beside the methods that need no groups and beside the true groups.
# Run `bench data get waterbirds` first, or add --set dataset.root=FOLDER.
dataset: waterbirds
model:
  grid:
    - {backbone: "timm:resnet18.a1_in1k", image_size: 160, tuning: head}
    - {backbone: "hf:google/vit-base-patch16-224", image_size: 128, tuning: head}
train: {steps: 600, batch_size: 128, optimizer: sgd, lr: {loguniform: [1e-3, 1e-1]}}
search: {algorithm: random, draws: 3}
seeds: [0, 1, 2]
table:
  columns: [group_labels, measures.group_recall, test.worst_group_acc, test.train_weighted_acc]
runs:
  # With the classes as its groups, a method is selected on its worst class.
  - groups: classes
    method: {grid: [erm, balanced, logit_adjustment, crt, jtt, afr, lff, ula, self]}
  # A source keeps one rate, so that the search compares scores on the same groups.
  - groups: {name: {grid: [errors, george, spare, xrm]}, train: {lr: 0.01}}
    method: {grid: [balanced, group_dro, cpt]}
  - method: {grid: [balanced, group_dro, cpt]}
