version: 1
summary: Six actions, which are tested in other places than they train in.
shift: real
role: no_harm
metric: test.mean_group_acc
dataset: bar
model: {backbone: "timm:resnet18.a1_in1k", image_size: 160, tuning: head}
train: {steps: 300, batch_size: 128, optimizer: adam, lr: {loguniform: [1e-3, 3e-2]}, warmup: 0.1, eval_every: 50}
select: worst_class_acc
tracks:
  none: {}
for_methods_with:
  needs_trained_features: {model: {tuning: feature_adapter}}
  auxiliary:
    method:
      auxiliary: {train: {steps: 100, batch_size: 128, lr: 0.01}}
  boosted_trees: {method: {max_rounds: 40, shrinkage: 0.3}}
full:
  model: {backbone: "timm:resnet50.a1_in1k", image_size: 224, tuning: full}
  train: {steps: 2000, batch_size: 64, optimizer: adamw, lr: {loguniform: [1e-5, 3e-4]}, augment: true, precision: bf16}
