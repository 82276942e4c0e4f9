# C-TCN for features of any width, such as I3D's 2048: a learned projection reduces them to 128 dimensions (concepts).
# The projection is this project's addition, so there is no published score; the rest is the recipe of ctcn.
base: ctcn.yaml

model:
  concepts: 128

demo:
  model: {concepts: 8}
