version: 1
summary: Small coloured digits, on which visual prompts train, as in the CPT paper.
shift: planted
role: apart
metric: test.worst_group_acc
dataset: colored_digits
model: {backbone: "hf:facebook/dinov2-small", image_size: 28, tuning: {name: visual_prompt, length: 4}}
train: {steps: 120, batch_size: 32, optimizer: adam, lr: {loguniform: [1e-3, 1e-2]}, schedule: linear, warmup: 0.2, eval_every: 30}
select: worst_group_acc
tracks:
  validation: {}
  training: {}
baselines: [erm, balanced, group_dro, cpt, cpt+authors_script]
full:
  dataset: waterbirds
  model: {backbone: "hf:google/vit-base-patch16-224", image_size: 224, tuning: {length: 10}}
  train: {steps: 3000, batch_size: 64, eval_every: 300, augment: true, precision: bf16}
