# Three rows of TableShift's table for hospital readmission. Run `bench data get readmission` first.
# As there, accuracy in distribution selects, and GroupDRO has a group for each source of admission
# and natural batches. The network and the small search are ours: TableShift tries 100 networks.
dataset: {name: readmission, group_by: source, codes_as_numbers: true}
search: {draws: 6, seeds: 1, method_spaces: true}
seeds: [0, 1, 2]
runs:
  - method: {grid: [erm, group_dro]}
    model: {backbone: {name: mlp, widths: [64, 32]}, tuning: full}
    train: {steps: 500, batch_size: 512, optimizer: adam, lr: {loguniform: [3e-4, 1e-2]}, sampler: natural}
  - method: {name: boosted_trees, weights: none}
    model: {backbone: identity, tuning: head}
