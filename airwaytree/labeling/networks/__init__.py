"""The two learned networks, pose and evidence: their inputs, their layers and their gradient descent."""
