# The bundled weights, fifth stage: more samples like sliding windows. It is averaged with the fourth.
model: runs/bundled-4
window: 352
max_time: 85
repeats: 3
batch_size: 8
devices: 2
seed: 5
optimizer: {kind: muon, rate: 8.0e-4, backbone_factor: 0.5, warmup: 0.03, average: 0.997, keep_statistics: false}
augmentation:
  crop: 0.25
  pad: 0.2
  rotate: 0.3
  windows: 0.42
  window_scales: [0.8, 3.2]
  empty: 0.08
  splice: 0.1
  colour: 0.6
  false_colour: 0.12
  degrade: 0.07
detection: {overlap: 0.364, scales: [1, 2], fusion: context, min_score: 0.98}
