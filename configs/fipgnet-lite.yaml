# FIPGNet on Swin-T and a smaller input, with a recipe that learns quickly enough for a CPU.
model: fipgnet-lite
window: 448
epochs: 20
batch_size: 4
optimizer: {kind: adamw, rate: 5.0e-4, backbone_factor: 0.2, clip: 5, average: 0.995}
augmentation: {crop: 0.2, pad: 0.1, windows: 0.2, empty: 0.04, colour: 0.5}
