# Your own data format, and your own classifier, in the built-in task.
base: small_net.yaml

task: my_project.packed:PackedClassification
