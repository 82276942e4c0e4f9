task: tests.engine.toy:Toy
device: cpu
data: {workers: 0}
train: {epochs: 4, batch_size: 8}
optimizer: {name: adam, lr: 0.01}
log: {every_steps: 1, visualdl: false}
