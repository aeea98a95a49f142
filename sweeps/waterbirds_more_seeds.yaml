# Twenty new seeds for the methods whose gain in waterbirds_wide_search was within its interval.
# Validation chose every setting beforehand: there, or for fish on the adapter, in one-seed runs.
# Run `bench data get waterbirds` first, or add --set dataset.root=FOLDER.
dataset: waterbirds
model: {backbone: "timm:resnet18.a1_in1k", image_size: 160, tuning: head}
train: {steps: 600, batch_size: 128, eval_every: 100}
seeds: [4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23]
table: {columns: [worst_group_acc, train_weighted_acc]}
runs:
  - {method: erm, train: {lr: 0.0333}}
  - {method: {name: afr, gamma: 1.01, penalty: 0.0221}, train: {lr: 0.0734}}
  - {method: {name: lff, q: 0.185}, train: {lr: 0.0333}}
  - {method: {name: cvar_dro, alpha: 0.0348}, train: {lr: 0.00451}}
  - {method: {name: fish, meta_lr: 0.728}, train: {lr: 0.0333}}
  - method:
      name: focal
      gamma: 0.88
      auxiliary: {tuning: head, train: {steps: 100, batch_size: 128, lr: 0.01}}
    train: {lr: 0.0115}
  - {method: erm, model: {tuning: feature_adapter}, train: {lr: 0.0734}}
  - {method: fish, model: {tuning: feature_adapter}, train: {lr: 0.01}}
