// Command spirals trains a one-layer network to tell two spirals apart, and prints its accuracy.
package main

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
)

const (
	hidden = 32
	steps  = 600_000
	trials = 2000
)

// neuron has a weight for each coordinate, a bias, and its weight in the output.
type neuron struct{ x, y, bias, out, value float64 }

type network [hidden]neuron

// sample returns a point on one of the spirals, and which.
func sample(random *rand.Rand) (x, y, label float64) {
	label = float64(random.IntN(2))
	radius := 0.3 + 2.7*random.Float64()
	sin, cos := math.Sincos(3*radius + math.Pi*label + 0.2*random.NormFloat64())
	return radius * cos, radius * sin, label
}

func (n *network) predict(x, y float64) float64 {
	sum := 0.0
	for i := range n {
		n[i].value = math.Tanh(n[i].x*x + n[i].y*y + n[i].bias)
		sum += n[i].out * n[i].value
	}
	return 1 / (1 + math.Exp(-sum))
}

// learn takes one step of gradient descent on the cross-entropy.
func (n *network) learn(x, y, label, rate float64) {
	step := rate * (label - n.predict(x, y))
	for i := range n {
		h := &n[i]
		back := step * h.out * (1 - h.value*h.value)
		h.x, h.y, h.bias, h.out = h.x+back*x, h.y+back*y, h.bias+back, h.out+step*h.value
	}
}

func main() {
	rate := flag.Float64("lr", 0.01, "learning rate")
	seed := flag.Uint64("seed", 1, "random seed")
	flag.Parse()
	random := rand.New(rand.NewPCG(*seed, 0))
	var n network
	for i := range n {
		n[i] = neuron{x: random.NormFloat64(), y: random.NormFloat64(), bias: random.NormFloat64()}
	}
	for range steps {
		x, y, label := sample(random)
		n.learn(x, y, label, *rate)
	}
	right := 0
	for range trials {
		if x, y, label := sample(random); math.Round(n.predict(x, y)) == label {
			right++
		}
	}
	fmt.Printf("learning rate %g, seed %d: accuracy %.1f%%\n", *rate, *seed, 100*float64(right)/trials)
}
