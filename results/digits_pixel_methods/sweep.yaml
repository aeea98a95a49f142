# The methods that need pixels or trainable features, at their defaults, beside two baselines.
# A trial takes about 30 s on one core.
name: digits_pixel_methods
dataset: colored_digits
model: {backbone: "timm:resnet18.a1_in1k", image_size: 32, tuning: full}
train: {steps: 50, batch_size: 64, optimizer: adam, lr: 1e-3, eval_every: 10}
seeds: [0, 1, 2]
method: {grid: [erm, balanced, cnc, cim, ib_irm, coral, lisa, dm_ada, disc]}
