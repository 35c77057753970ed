"""The bias of a SigLIP model's sigmoid, which other libraries apply and clipserve does not."""

from model.artifact.loading import ModelArtifact
from model.errors import ClipserveError


def get_logit_bias(artifact: ModelArtifact) -> float:
    """Return the published bias, or for a tuned model one that gives 0.5 at `min_similarity`."""
    calibration = artifact.config.calibration
    if artifact.config.tuned:
        return -calibration.scale * calibration.min_similarity
    if calibration.logit_bias is None:
        raise ClipserveError(
            f"{artifact.path} was imported by clipserve 0.3.0 or earlier, which discarded its "
            "logit_bias. Delete that directory and export the published model, which imports it "
            "again with the same fingerprint."
        )
    return calibration.logit_bias
