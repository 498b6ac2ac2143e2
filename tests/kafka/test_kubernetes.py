"""The manifest, against Kubernetes' own schemas and against `run`'s settings."""

from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from ipca_stream import Settings
from ipca_stream.kafka.universes import universes_of

MANIFEST = Path(__file__).parents[2] / "docker" / "kubernetes.yaml"
VERSION = "1.37"


def test_the_manifest_is_valid_and_names_real_settings():
    deployment, service = yaml.safe_load_all(MANIFEST.read_text())
    for each in (deployment, service):
        kubernetes_validate.validate(each, VERSION, strict=True)
    (worker,) = deployment["spec"]["template"]["spec"]["containers"]
    given = {x["name"].removeprefix("IPCA_STREAM_").lower(): x["value"] for x in worker["env"]}
    (universe,) = universes_of(Settings(**given))
    assert worker["ports"][0]["containerPort"] == universe.settings.port
    worker["livenessProb"] = {}
    with pytest.raises(kubernetes_validate.ValidationError, match="livenessProb"):
        kubernetes_validate.validate(deployment, VERSION, strict=True)
