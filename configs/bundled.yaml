# The bundled weights. Train configs/teacher.yaml into runs/teacher first. Needs a GPU.
model: alnet-lite
teacher: runs/teacher
repeats: 48
batch_size: 32
compile: true
optimizer: {rate: 1.5e-3, backbone_factor: 0.7, average: 0.999}
