# The methods that need pixels and stayed near ERM in colored_mnist_methods, with three times its
# steps and more configurations. Run `bench data get colored_mnist` first.
dataset: {name: colored_mnist, variant: cnc, subsample: {val: 2500}}
model: {backbone: lenet, image_size: 32, tuning: full}
train: {steps: 3000, batch_size: 64, optimizer: adam, lr: 0.002, eval_every: 500}
search: {algorithm: random, draws: 4, method_spaces: true}
select: acc
table: {columns: [acc, worst_group_acc]}
method: {grid: [erm, dm_ada, disc, cim]}
