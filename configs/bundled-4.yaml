# The bundled weights, fourth stage: full windows, with nothing frozen.
model: runs/bundled-3
window: 352
max_time: 54
repeats: 3
batch_size: 8
devices: 2
seed: 4
optimizer: {kind: muon, rate: 8.0e-4, backbone_factor: 0.5, warmup: 0.03, average: 0.995, keep_statistics: false}
augmentation:
  crop: 0.3
  pad: 0.15
  rotate: 0.25
  windows: 0.36
  window_scales: [0.8, 3.2]
  empty: 0.06
  splice: 0.06
  colour: 0.5
  false_colour: 0.1
  degrade: 0.05
detection: {scales: [1, 2], fusion: context, min_score: 0.98}
