"""The paper's priors, which it states in radians. Both Dirichlet priors are flat."""

import math

MEAN_VARIANCE_RAD2 = 0.1  # each mean angle is Normal(0, this)
VARIANCE_SHAPE = 1.0  # each variance is InverseGamma(shape, scale)
VARIANCE_SCALE_RAD2 = 0.1

DEG2_PER_RAD2 = math.degrees(1) ** 2
