# The bundled weights, first stage: small windows, which a CPU trains on twice as fast.
model: alnet-lite
window: 256
max_time: 53
repeats: 2
augmentation: {window_scales: [1.0, 3.5]}
