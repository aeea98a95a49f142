version: 1
summary: Seven objects in a style that training never sees.
shift: real
role: no_harm
held_out: [art_painting, cartoon, photo, sketch]
metric: test.acc
dataset: pacs
model: {backbone: "timm:resnet18.a1_in1k", image_size: 160, tuning: head}
train: {steps: 300, batch_size: 128, optimizer: adam, lr: {loguniform: [1e-3, 3e-2]}, warmup: 0.1, eval_every: 50}
select: acc
tracks:
  none: {}
  validation: {}
  training: {}
for_methods_with:
  needs_trained_features: {model: {tuning: feature_adapter}}
  auxiliary:
    method:
      auxiliary: {train: {steps: 100, batch_size: 128, lr: 0.01}}
  environments: {train: {sampler: every_environment}}
  boosted_trees: {method: {max_rounds: 40, shrinkage: 0.3}}
full:
  model: {backbone: "timm:resnet50.a1_in1k", image_size: 224, tuning: full}
  train: {steps: 5000, batch_size: 64, optimizer: adamw, lr: {loguniform: [1e-5, 3e-4]}, augment: true, precision: bf16}
