# Your own classifier in the built-in task, with ResNet-18's recipe.
base: resnet18

model: {name: "my_project.nets:SmallNet", args: {width: 16}}
