"""What `workspace.yaml` loads. The home is FX_PIPELINE_HOME, or ./fx-home."""

from fx_pipeline.defs.build import definitions
from fx_pipeline.home.folder import Home

defs = definitions(Home.at())
