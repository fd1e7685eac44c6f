# Trains a small network to tell a disc from the ring around it, at four learning
# rates with three seeds each. It needs only awk, and runs from any folder.
name: rings
each:
  lr: [0.001, 0.01, 0.1, 1]
  seed: 1..3
time: 5m
run: |
  awk -v lr="$lr" -v seed="$seed" '
    function sample(   radius, angle) {
      label = rand() < 0.5
      radius = label + 1.1 * rand(); angle = 6.2832 * rand()
      x = radius * cos(angle); y = radius * sin(angle)
    }
    function predict(   i, sum) {
      for (i = 0; i < 8; i++) {
        h[i] = 1 / (1 + exp(-a[i] * x - b[i] * y - c[i]))
        sum += out[i] * h[i]
      }
      return 1 / (1 + exp(-sum))
    }
    BEGIN {
      srand(seed)
      for (i = 0; i < 8; i++) { a[i] = 4 * rand() - 2; b[i] = 4 * rand() - 2; c[i] = 4 * rand() - 2 }
      for (n = 0; n < 20000; n++) {
        sample(); step = lr * (label - predict())
        for (i = 0; i < 8; i++) {
          back = step * out[i] * h[i] * (1 - h[i])
          a[i] += back * x; b[i] += back * y; c[i] += back; out[i] += step * h[i]
        }
      }
      for (n = 0; n < 2000; n++) { sample(); right += (predict() > 0.5) == label }
      printf "learning rate %s, seed %s: accuracy %.1f%%\n", lr, seed, right / 20
    }'
