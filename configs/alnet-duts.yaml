# The paper's changes for natural images: --model alnet-r|alnet-v|alnet-ms --dataset DUTS.
model: alnet-r
window: 352
epochs: 60
repeats: 1
augmentation: {flips: horizontal, crop: 0.125}
