version: 1
summary: Film reviews, tested on edits that flip the label and keep the rest.
shift: real
metric: test_edited.acc
dataset: counterfactual_imdb
model: {backbone: "hf:sentence-transformers/all-MiniLM-L6-v2", max_length: 256, tuning: head}
train: {steps: 300, batch_size: 128, optimizer: adam, lr: {loguniform: [3e-3, 1e-1]}, warmup: 0.1, eval_every: 50}
select: worst_class_acc
tracks:
  none: {}
for_methods_with:
  needs_trained_features: {model: {tuning: feature_adapter}}
  auxiliary:
    method:
      auxiliary: {backbone: "hf:sentence-transformers/all-MiniLM-L6-v2", max_length: 256, tuning: head, train: {steps: 100, batch_size: 128, lr: 0.03}}
  boosted_trees: {method: {max_rounds: 40, shrinkage: 0.3}}
full:
  model: {backbone: "hf:google-bert/bert-base-uncased", max_length: 512, tuning: full}
  train: {steps: 1000, batch_size: 32, optimizer: adamw, lr: {loguniform: [5e-6, 5e-5]}, precision: bf16}
