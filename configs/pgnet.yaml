# PGNet by its paper's recipe, which was written for DUTS.
model: pgnet
window: 1024
epochs: 32
batch_size: 16
optimizer: {kind: sgd, rate: 0.03, backbone_factor: 0.1, weight_decay: 5.0e-4, schedule: pgnet, warmup: 0.5}
augmentation: {flips: horizontal, crop: 0.125, sizes: [960, 992, 1024, 1056, 1088]}
