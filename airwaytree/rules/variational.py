"""The paper's engine: Pyro's stochastic variational inference on mini-batches of paths, on a GPU if there is one.

Its AutoDelta guide makes the result the most probable parameters, the same ones that the NumPy engine seeks.
"""

from dataclasses import replace
from math import ceil

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value

from airwaytree.rules.emissions import MAX_ROLL_STD_DEG, factors_of, gaussian_coefficients
from airwaytree.rules.forest import Forest
from airwaytree.rules.inference import infer, observation_count
from airwaytree.rules.model import DEG2_PER_RAD2, MEAN_VARIANCE_RAD2, VARIANCE_SCALE_RAD2, VARIANCE_SHAPE, RuleModel

BATCH_PATHS = 200
MAX_EPOCHS = 500
LEARNING_RATE = 0.05
# Steps of 0.05 radians are three degrees, so the winning start is finished with smaller ones.
FINISHING_RATES = (0.01, 0.002)
_STEPS_BETWEEN_CHECKS = 40
_TOLERANCE = 1e-4  # early stopping: the least gain in log-likelihood a bifurcation that is worth going on for


class VariationalInference:
    """Improves models on one forest. A `rough` search uses the paper's learning rate alone."""

    def __init__(self, forest: Forest, emission: str, seed: int, rough: bool) -> None:
        self.forest, self.emission = forest, emission
        self.rates = (LEARNING_RATE,) if rough else FINISHING_RATES
        self.rng = np.random.default_rng(seed)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.paths = torch.as_tensor(forest.paths(), device=self.device)
        self.factors = [(f.columns, self._tensor(f.powers)) for f in factors_of(forest.angles, emission)]

    def __call__(self, model: RuleModel) -> RuleModel:
        for rate in self.rates:
            # Pyro keeps parameters globally; leave the caller's alone. Its checks would make a GPU wait at every step.
            with pyro.get_param_store().scope(), pyro.validation_enabled(False):
                model = self._descend(model, rate)
        return model

    def _descend(self, model: RuleModel, rate: float) -> RuleModel:
        """Adam steps until the whole forest's likelihood stops rising. Returns the best model seen."""
        guide = AutoDelta(self._joint, init_loc_fn=init_to_value(values=self._latents(model)))
        svi = SVI(self._joint, guide, pyro.optim.Adam({"lr": rate}), Trace_ELBO())
        batches_an_epoch = ceil(len(self.paths) / BATCH_PATHS)
        tolerance = _TOLERANCE * observation_count(self.forest, "path")
        best, seen = -np.inf, []
        for _ in range(MAX_EPOCHS):
            for batch in np.array_split(self.rng.permutation(len(self.paths)), batches_an_epoch):
                svi.step(len(model), torch.as_tensor(batch, device=self.device))
                seen.append({name: value.detach().clone() for name, value in guide.median().items()})
            if len(seen) < _STEPS_BETWEEN_CHECKS:
                continue
            candidate, seen = self._averaged(model, seen), []
            log_likelihood = infer(self.forest, candidate, "path").log_likelihood
            if log_likelihood > best:
                model = candidate
            if log_likelihood < best + tolerance:
                break
            best = log_likelihood
        return model

    def _joint(self, rules: int, batch: torch.Tensor) -> None:
        """The paper's equation 1, with the hidden rules summed out by the forward algorithm."""
        flat, one = self._tensor(np.ones(rules)), self._tensor(np.ones((rules, 3)))
        start = pyro.sample("start", dist.Dirichlet(flat))
        transition = pyro.sample("transition", dist.Dirichlet(flat).expand([rules]).to_event(1))
        means = pyro.sample("means", dist.Normal(0 * one, MEAN_VARIANCE_RAD2**0.5).to_event(2))
        variances = pyro.sample("variances", dist.InverseGamma(VARIANCE_SHAPE * one, VARIANCE_SCALE_RAD2).to_event(2))
        paths = self.paths[batch]
        log_densities = self._log_densities(torch.rad2deg(means), self._variances_deg2(variances), paths)
        log_forward = torch.zeros_like(log_densities[:, 0])
        begun = torch.zeros_like(paths[:, :1], dtype=torch.bool)  # paths are padded at the front
        log_start, log_transition = start.log(), transition.log()
        for step, log_density in enumerate(log_densities.unbind(dim=1)):
            carried = torch.logsumexp(log_forward[:, :, None] + log_transition, dim=1)
            log_forward = torch.where(begun, carried, log_start) + log_density
            begun = paths[:, step, None] >= 0
        pyro.factor("paths", torch.logsumexp(log_forward, dim=1).mean() * len(self.paths))

    def _log_densities(self, means: torch.Tensor, variances: torch.Tensor, paths: torch.Tensor) -> torch.Tensor:
        """(M, T, R), up to a constant."""
        total = 0
        for columns, powers in self.factors:
            coefficients = torch.hstack(gaussian_coefficients(means[:, columns], variances[:, columns], torch.log))
            total = total + torch.einsum("rf,fkmt->kmtr", coefficients, powers[:, :, paths]).logsumexp(dim=0)
        return total

    def _variances_deg2(self, variances: torch.Tensor) -> torch.Tensor:
        widest = [np.inf, np.inf, MAX_ROLL_STD_DEG**2 if self.emission == "folded" else np.inf]
        return torch.minimum(variances * DEG2_PER_RAD2, self._tensor(np.array(widest)))

    def _latents(self, model: RuleModel) -> dict[str, torch.Tensor]:
        return {
            "start": self._tensor(model.start),
            "transition": self._tensor(model.transition),
            "means": self._tensor(np.radians(model.means_deg)),
            "variances": self._tensor(np.radians(model.stds_deg) ** 2),
        }

    def _averaged(self, model: RuleModel, seen: list[dict[str, torch.Tensor]]) -> RuleModel:
        """The mean of the latest steps, which cancels most of the mini-batches' noise."""
        mean = {name: torch.stack([latents[name] for latents in seen]).mean(dim=0) for name in seen[0]}
        return replace(
            model,
            start=mean["start"].cpu().numpy(),
            transition=mean["transition"].cpu().numpy(),
            means_deg=torch.rad2deg(mean["means"]).cpu().numpy(),
            stds_deg=self._variances_deg2(mean["variances"]).sqrt().cpu().numpy(),
        )

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float64, device=self.device)
