# Visual prompts on all of Waterbirds, at a size that two cores can train.
name: waterbirds_prompts
dataset: waterbirds
model:
  backbone: hf:facebook/dinov2-small
  image_size: 98
  tuning: {name: visual_prompt, length: 4}
train: {steps: 120, batch_size: 32, optimizer: adam, lr: 1e-3, schedule: linear, warmup: 0.2, eval_every: 40}
method: {grid: [erm, group_dro, cpt]}
