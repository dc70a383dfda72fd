"""Steps of gradient descent in tinygrad under TinyJit, checked against gradients taken in NumPy."""

import numpy as np
from results import report
from tinygrad import Tensor, TinyJit, nn

BATCH, INPUTS, HIDDEN, CLASSES, STEPS = 16, 24, 64, 8, 12
RATE, MOMENTUM = 0.1, 0.9


def reference_step(weights, velocities, inputs, labels):
    """Updates the weights and their velocities in place, and returns the loss before that."""
    hidden = np.maximum(inputs @ weights[0], 0)
    odds = np.exp(hidden @ weights[1])
    chances = odds / odds.sum(1, keepdims=True)
    error = (chances - np.eye(CLASSES)[labels]) / BATCH
    gradients = inputs.T @ (error @ weights[1].T * (hidden > 0)), hidden.T @ error
    for weight, velocity, gradient in zip(weights, velocities, gradients):
        velocity[:] = MOMENTUM * velocity + gradient
        weight -= RATE * velocity
    return -np.log(chances[range(BATCH), labels]).mean()


def train():
    random = np.random.default_rng(2)
    expected = [random.normal(0, 0.2, shape) for shape in ((INPUTS, HIDDEN), (HIDDEN, CLASSES))]
    velocities = [np.zeros_like(weight) for weight in expected]
    weights = [Tensor(weight.astype(np.float32)).realize() for weight in expected]
    optimizer = nn.optim.SGD(weights, lr=RATE, momentum=MOMENTUM)

    @TinyJit
    def step(inputs, labels):
        optimizer.zero_grad()
        loss = ((inputs @ weights[0]).relu() @ weights[1]).sparse_categorical_crossentropy(labels)
        loss.backward()
        return loss.realize(*optimizer.schedule_step())

    for number in range(STEPS):
        inputs = random.standard_normal((BATCH, INPUTS), np.float32)
        labels = inputs[:, :CLASSES].argmax(1).astype(np.int32)
        loss = step(Tensor(inputs).realize(), Tensor(labels).realize()).numpy()
        report(f"loss {number}", loss, reference_step(expected, velocities, inputs, labels), 1e-4)
    for number, weight in enumerate(weights):
        report(f"weights {number}", weight.numpy(), expected[number], tolerance=1e-4)


if __name__ == "__main__":
    with Tensor.train():
        train()
