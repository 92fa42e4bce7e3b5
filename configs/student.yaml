# A stronger light model that learns from runs/teacher (configs/teacher.yaml). Needs a GPU.
model: alnet-lite
network: {backbone: efficientnet_b0.ra_in1k, width: 48, drop_path: 0.1}
teacher: runs/teacher
window: 384
epochs: 10
repeats: 48
batch_size: 32
compile: true
optimizer: {rate: 1.5e-3, backbone_factor: 0.7, average: 0.999}
