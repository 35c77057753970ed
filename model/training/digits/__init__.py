"""Training data for the digits model: MNIST, synthetic pen and font digits, and their captions."""
