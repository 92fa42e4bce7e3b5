# ALNet on MobileNetV3, trained for sliding windows. The default recipe for a data set.
model: alnet-lite
window: 352
epochs: 40
batch_size: 8
optimizer: {kind: adamw, rate: 2.0e-3, backbone_factor: 0.4, weight_decay: 0.05, clip: 5, average: 0.998}
augmentation:
  crop: 0.25
  pad: 0.2
  rotate: 0.3
  windows: 0.42
  window_scales: [0.8, 3.2]
  empty: 0.07
  splice: 0.12
  colour: 0.6
  false_colour: 0.12
  degrade: 0.1
detection: {scales: [1, 2], fusion: context, min_score: 0.9}
