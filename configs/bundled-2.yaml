# The bundled weights, second stage: the first stage's model on full windows.
model: runs/bundled-1
window: 352
max_time: 42
repeats: 2
batch_size: 8
optimizer: {rate: 1.0e-3, backbone_factor: 0.5, warmup: 0.03, average: 0.998, keep_statistics: false}
augmentation:
  crop: 0.25
  pad: 0.2
  rotate: 0.3
  windows: 0.42
  window_scales: [0.8, 3.2]
  empty: 0.07
  splice: 0.1
  colour: 0.6
  false_colour: 0.12
  degrade: 0.07
detection: {scales: [1, 2], fusion: context, min_score: 0.98}
