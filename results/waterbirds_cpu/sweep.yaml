# ERM, GroupDRO and CPT on all of Waterbirds, with a head on two backbones' frozen features.
# Run `bench data get waterbirds` first, or add --set dataset.root=FOLDER.
name: waterbirds_cpu
dataset: waterbirds
model:
  grid:
    - {backbone: "timm:resnet18.a1_in1k", image_size: 160, tuning: head}
    - {backbone: "hf:facebook/dinov2-small", image_size: 112, tuning: head}
train: {steps: 600, batch_size: 128, optimizer: sgd, lr: 3e-3}
select: [worst_group_acc, last]
seeds: [0, 1, 2]
runs:
  - method: erm
  - method: group_dro
  - method:
      name: cpt
      # Groups: landbird on land, landbird on water, waterbird on land, waterbird on water.
      c: {grid: [[1, 1, 1, 1], [2, 1, 1, 1.5], [4, 1, 1, 4]]}
