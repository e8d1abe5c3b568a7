"""The run options that the page offers. File paths and custom code come only from the CLI."""

from importlib.util import find_spec

from pydantic import BaseModel, ConfigDict, Field

from ghnorth.controllers.registry import BASELINE_SCRIPTS, BUILT_IN_CONTROLLERS
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.errors import InputError, suggest_name
from ghnorth.experiments.builder import build_experiment
from ghnorth.inputs.digests import copy_with
from ghnorth.inputs.scenario_files import list_built_in_scenarios
from ghnorth.inputs.seeds import parse_seeds
from ghnorth.specs.experiment import Experiment, RunSpec
from ghnorth.specs.request import ExperimentRequest
from ghnorth.text import replace_unprintable

HOLD_THRESHOLD_KEY = "review.hold_over_minutes"
# Fault kind -> (button label, fault size, tooltip).
FAULT_BUTTONS = {
    "stuck_sensor": ("Stick sensor", 45, "It reads 45 % from now on"),
    "sensor_drift": ("Drift sensor", 2, "It reads 2 points higher every day"),
    "clog": ("Clog valve", 0.9, "It loses 90 % of its flow"),
    "scaling": ("Scale drippers", 0.2, "They lose a fifth of their flow every day"),
    "split_pipe": ("Split pipe", 0.6, "60 % of the metered water runs onto the floor"),
    "leak": ("Leak valve", 2, "It lets 2 mm an hour through, even when closed"),
    "pump_outage": ("Stop pump", None, "No zone gets any water"),
}


class RunForm(BaseModel):
    """The body of `POST /start`. An empty field defaults to the CLI's or the scenario's value."""

    model_config = ConfigDict(extra="forbid")

    scenario: str = "baseline"
    controller: str = "agent"
    model: str = ""
    beside: str = "cron"
    seed: int = 0
    days: int | None = None
    hold_over_minutes: float | None = None
    prompt: str = Field("", max_length=20_000)  # the prompt text, never a file path


class RunOptions:
    """The allowed values of the form's fields. The CLI's `request` sets the initial values."""

    def __init__(self, request: ExperimentRequest) -> None:
        self._request = request
        self.initial_form = form = RunForm(
            scenario=request.scenarios[0],
            controller=str(request.controllers[0]),
            model=str(request.model or ""),
            seed=parse_seeds(request.seeds or 1)[0],
        )
        controllers = [name for name in BUILT_IN_CONTROLLERS if name != "human"]
        controllers += ["agent:mistake_rate=0.3", "agent:protocol=native", "agent:interface=raw"]
        controllers += ["agent:backend=mcp"] if find_spec("mcp") else []
        self.choices = {
            "scenario": list(dict.fromkeys([form.scenario, *list_built_in_scenarios()])),
            "controller": list(dict.fromkeys([form.controller, *controllers])),
            "beside": list(BASELINE_SCRIPTS),
        }

    def build_experiment(self, form: RunForm) -> Experiment:
        """Build an experiment with two runs: the selected controller and the baseline script."""
        self._validate_choice("scenario", form.scenario)
        self._validate_choice("controller", form.controller)
        if ".py:" in form.model.lower() and form.model != self.initial_form.model:
            raise InputError("The page cannot load code. Pass the model to ghnorth serve --model.")

        form_overrides = {"days": form.days, HOLD_THRESHOLD_KEY: form.hold_over_minutes}
        overrides = self._request.overrides | {
            key: value for key, value in form_overrides.items() if value is not None
        }
        request = ExperimentRequest.from_options(
            command="serve",
            scenarios=[form.scenario],
            controllers=[form.controller],
            seeds=[form.seed],
            set=overrides,
        )
        experiment = build_experiment(request)
        if experiment.scenarios[0].scenario.review.reviewer == "person":
            # `person` prompts in the terminal. On the page, the grower decides unreviewed calls.
            request = request.with_options(set=overrides | {"review.reviewer": "grower"})
            experiment = build_experiment(request)
        if form.model and experiment.controllers[0].model:
            experiment = build_experiment(request.with_options(model=form.model))
        [controller] = experiment.controllers
        if controller.capabilities.needs_terminal:
            raise InputError("'human' needs a terminal. Use ghnorth run -c human.")
        controller, baseline = (
            _apply_prompt(controller, form.prompt),
            self._build_baseline_controller(form.beside),
        )
        label = (
            f"{controller.label} (by hand)"
            if controller.label == baseline.label
            else controller.label
        )
        experiment = experiment.with_controllers(
            [copy_with(controller, by_hand=True, label=label), baseline]
        )
        against = None if form.beside == "cron" else form.beside
        return experiment.model_copy(update={"against": against})

    def build_baseline_spec(self, spec: RunSpec, name: str) -> RunSpec:
        return RunSpec(spec.scenario, self._build_baseline_controller(name), spec.seed)

    def _build_baseline_controller(self, name: str) -> ControllerSpec:
        self._validate_choice("beside", name)
        return build_experiment(ExperimentRequest.from_options(controllers=[name])).controllers[0]

    def _validate_choice(self, field: str, value: str) -> None:
        if value not in (choices := self.choices[field]):
            raise InputError(
                f"The page offers no {field} '{value}'. {suggest_name(value, choices)}"
            )


def _apply_prompt(controller: ControllerSpec, prompt: str) -> ControllerSpec:
    if prompt.strip() in ("", controller.instructions.strip()):
        return controller
    if not controller.instructions:
        raise InputError(f"'{controller.label}' has no prompt to edit. Select an agent.")
    label = f"{controller.label}, edited prompt"
    return copy_with(
        controller, instructions=replace_unprintable(prompt.replace("\r\n", "\n")), label=label
    )
