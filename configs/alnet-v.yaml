# ALNet on VGG-16, by the paper's recipe for EORSSD. For ORSSD pass --epochs 45.
model: alnet-v
window: 288
epochs: 65
repeats: 8  # The paper's epoch holds all eight flips and quarter-turns.
batch_size: 20
optimizer:
  kind: sgd
  rate: 0.05
  backbone_factor: 0.1
  weight_decay: 1.0e-4
  schedule: triangle
  warmup: 0.5
  frozen: [backbone.features_0]
