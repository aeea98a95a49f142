# Every method that can work on frozen features, on all of Waterbirds, with equal tuning budgets.
# Run `bench data get waterbirds` first, or add --set dataset.root=FOLDER.
name: waterbirds_frozen
dataset: waterbirds
model: {backbone: "timm:resnet18.a1_in1k", image_size: 160, tuning: head}
train: {steps: 600, batch_size: 128, optimizer: sgd, lr: {loguniform: [1e-3, 1e-1]}}
search: {algorithm: random, draws: 4, method_spaces: true}
seeds: [0, 1, 2]
runs:
  - method: erm
  - method: balanced
  - method: upweight
  - method: subsample
  - method: group_dro
  - method: mgda
  - method: cpt
  - method: cgd
  - method: pde
  # ERM cannot change frozen features, and DFR discards its head.
  - method: {name: dfr, first_stage_budget: 0}
  - method: afr
  - method: jtt
  - method: lff
  - method: ssa
  - method: pgi
  - method: irm
  - method: vrex
  - method: fish
