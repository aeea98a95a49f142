# The methods that beat ERM in neither waterbirds_frozen nor colored_mnist_methods, searched wider.
# Run `bench data get waterbirds` first, or add --set dataset.root=FOLDER.
dataset: waterbirds
model: {backbone: "timm:resnet18.a1_in1k", image_size: 160, tuning: head}
train: {steps: 600, batch_size: 128, lr: {loguniform: [1e-3, 1e-1]}, eval_every: 100}
search: {algorithm: random, draws: 8, method_spaces: true}
seeds: [0, 1, 2, 3]
runs:
  - method: {grid: [erm, crt, afr, self, lff, ula, cvar_dro, mixup, fish]}
  - method: {name: logit_adjustment, by: group}
  - method:
      name: {grid: [focal, confidence_regularization, curriculum]}
      auxiliary: {tuning: head, train: {steps: 100, batch_size: 128, lr: 0.01}}
  # These penalise the features, so something must train them.
  - method: {grid: [erm, coral, mmd, ib_irm]}
    model: {tuning: feature_adapter}
