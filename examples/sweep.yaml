# Trains a small network at four learning rates, with three seeds each.
# From the project's root: croft run examples/sweep.yaml
name: spirals
each:
  lr: [0.001, 0.01, 0.1, 1]
  seed: 1..3
time: 5m
run: [go, run, ./examples/spirals, -lr, "{{lr}}", -seed, "{{seed}}"]
