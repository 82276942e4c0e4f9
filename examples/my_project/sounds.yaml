# Your own task, with its own data and model.
task: my_project.task:SoundTask

model: {width: 16}
train: {epochs: 15, batch_size: 12}
optimizer: {name: adam, lr: 0.01}
eval: {every_epochs: 5}
log: {every_steps: 50}
