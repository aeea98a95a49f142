# The main job: what CPT's controlling vector c does, beside ERM and GroupDRO. It fits two cores.
name: cpt_c_grid
dataset: colored_digits
model:
  backbone: hf:facebook/dinov2-small
  image_size: 28
  tuning: {name: visual_prompt, length: 4}
train:
  steps: 120
  batch_size: 32
  optimizer: adam
  lr: 3e-3
  schedule: linear
  warmup: 0.2  # Without it, Adam's first steps can strand CPT: see docs/methods.md.
  eval_every: 20
seeds: [0, 1]
runs:
  - method: erm
  - method: group_dro
  - method:
      name: cpt
      # Groups: low_red, low_green, high_red, high_green. The first and last are the majorities.
      c: {grid: [[1, 1, 1, 1], [2, 1, 1, 2], [4, 1, 1, 4]]}
