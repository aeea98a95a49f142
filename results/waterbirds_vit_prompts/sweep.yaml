# CPT with the paper's backbone, image size, prompt length and optimiser, but for 200 steps of 16
# images, where the paper takes 7,500 of 64. The learning rate is scaled down with the batch.
dataset: waterbirds
model:
  backbone: hf:google/vit-base-patch16-224
  image_size: 224
  tuning: {name: visual_prompt, length: 10}
train:
  steps: 200
  batch_size: 16
  lr: 0.025
  weight_decay: 1e-3
  clip_norm: 1
  schedule: cosine
  warmup: 0.1
  eval_every: 200                      # Only once, since each step that is kept costs a test pass.
method: cpt
