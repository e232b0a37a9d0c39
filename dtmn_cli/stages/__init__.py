"""One module a numbered stage: read inputs, call a model, write outputs."""

from importlib import import_module

from dtmn_cli.experiment.experiment import Experiment, Runtime
from dtmn_cli.experiment.product import Workspace


def run_stage(experiment: Experiment, name: str, runtime: Runtime) -> None:
    """Make a stage unless it is up to date. Only then is its module, and so torch, imported."""

    def make(space: Workspace) -> None:
        import_module(f"dtmn_cli.stages.{name}").run(experiment, space, runtime)

    experiment.stage(name).build(make, runtime.force, as_share=bool(runtime.jobs.share))
