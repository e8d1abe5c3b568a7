"""An experiment: the resolved inputs of a set of runs, as `experiment.json` stores them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from ghnorth import __version__
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.errors import InputError, suggest_name
from ghnorth.inputs.digests import compute_digest, format_varied_title
from ghnorth.inputs.files import flatten_table
from ghnorth.inputs.scenario import Scenario
from ghnorth.inputs.scenario_files import LoadedScenario
from ghnorth.inputs.seeds import parse_seeds
from ghnorth.inputs.suites import Suite
from ghnorth.redaction import redact_value
from ghnorth.specs.request import ExperimentRequest
from ghnorth.text import slugify
from ghnorth_sim import PHYSICS_VERSION, random_streams
from ghnorth_sim.weather.types import Weather

FORMAT_VERSION = 3


class StoredModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class ScenarioSpec(StoredModel):
    name: str
    settings: dict[str, Any]  # every scenario key, including defaults
    physics: int = PHYSICS_VERSION
    random_streams: str = Field(default_factory=random_streams.compute_fingerprint)
    weather_digest: str = Field("", pattern="^[0-9a-f]*$")  # empty for generated weather
    notes: tuple[str, ...] = ()  # warnings from loading the scenario's files
    varied: dict[str, Any] = {}  # the keys that a sweep varies
    original_digest: str = Field("", pattern="^[0-9a-f]*$")  # overrides the computed digest
    weather: InstanceOf[Weather] | None = Field(None, exclude=True)  # stored under inputs/

    @classmethod
    def from_loaded(
        cls, loaded: LoadedScenario, varied: dict[str, Any] | None = None
    ) -> "ScenarioSpec":
        return cls(
            name=loaded.name,
            settings=redact_value(loaded.scenario.model_dump(mode="json")),
            weather_digest=compute_weather_digest(loaded.weather) if loaded.weather else "",
            notes=redact_value(loaded.warnings),
            varied=varied or {},
            weather=loaded.weather,
        )

    @cached_property
    def scenario(self) -> Scenario:
        return Scenario.model_validate(self.settings)

    @cached_property
    def digest(self) -> str:
        """The digest used in run keys and file names."""
        return self.original_digest or self._compute_digest(self.settings)

    @cached_property
    def inputs_digest(self) -> str:
        """The digest of the same inputs in this release, including the defaults of newer keys."""
        return self._compute_digest(self.scenario.model_dump(mode="json"))

    def _compute_digest(self, settings: dict[str, Any]) -> str:
        """Hash `settings`. Weather is identified by `weather_digest`, not by its file path."""
        settings = {k: v for k, v in settings.items() if k not in ("weather_file", "question")}
        return compute_digest(
            [self.name, settings, self.weather_digest, self.physics, self.random_streams]
        )

    @property
    def is_current(self) -> bool:
        """Whether `physics` and `random_streams` match those of this installation."""
        return (self.physics, self.random_streams) == (
            PHYSICS_VERSION,
            random_streams.compute_fingerprint(),
        )

    @property
    def title(self) -> str:
        return format_varied_title(self.name, self.varied)


def compute_weather_digest(weather: Weather) -> str:
    """Hash `weather`, rounded to 1e-6 because the last bits differ between processors."""
    columns = (weather.radiation_w_m2, weather.temperature_c, weather.humidity_pct)
    rounded = b"".join((1e6 * column).round().astype("<i8").tobytes() for column in columns)
    return sha256(rounded).hexdigest()[:16]


class RunKey(NamedTuple):
    scenario: str  # ScenarioSpec.digest
    controller: str  # ControllerSpec.digest
    seed: int
    repeat: int


@dataclass(frozen=True, slots=True)
class RunSpec:
    """The inputs that determine one run."""

    scenario: ScenarioSpec
    controller: ControllerSpec
    seed: int
    repeat: int = 0

    @property
    def key(self) -> RunKey:
        return RunKey(self.scenario.digest, self.controller.digest, self.seed, self.repeat)

    @property
    def name(self) -> str:
        """The stem of the run's file names. Its digest covers every input."""
        return f"{slugify(self.controller.label)}-seed{self.seed}-{compute_digest(self.key)[:10]}"

    @property
    def title(self) -> str:
        repeat = f", repeat {self.repeat}" if self.repeat else ""
        return f"{self.scenario.title}, {self.controller.title}, seed {self.seed}{repeat}"

    @property
    def needs_reviewer(self) -> bool:
        """Whether held calls are reviewed interactively at the terminal."""
        return self.scenario.scenario.review.reviewer == "person"

    @property
    def needs_person(self) -> bool:
        return self.controller.capabilities.needs_terminal or self.needs_reviewer


class Batch(StoredModel):
    """One command's request, and the controllers that it resolved to."""

    request: ExperimentRequest
    controllers: list[str]  # digests
    scenarios: list[str] | None = None  # digests; set only when directories are joined
    suite: Suite | None = None  # the suite definition at the time `bench` ran
    command_text: str = ""  # format 1 only, whose `request` has just `seeds` and `repeats`

    @property
    def command(self) -> str:
        return self.command_text or self.request.to_command()

    def get_seeds(self, controller: ControllerSpec) -> list[int]:
        """Return the seeds of `controller`, with the suite's `extra_seeds` if it is cheap."""
        seeds = parse_seeds(self.request.seeds or 1)
        is_cheap = controller.is_built_in_script or controller.capabilities.has_few_turns
        if self.suite and is_cheap and self.request.command == "bench":
            return self.suite.extend_seeds(seeds)
        return seeds


class Experiment(StoredModel):
    format: int = FORMAT_VERSION
    product: str = __version__
    against: str | None = None  # the baseline controller for verdicts; None means `cron`
    batches: list[Batch]
    scenarios: list[ScenarioSpec]
    controllers: list[ControllerSpec]

    @classmethod
    def from_request(
        cls,
        request: ExperimentRequest,
        scenarios: list[ScenarioSpec],
        controllers: list[ControllerSpec],
        suite: Suite | None = None,
    ) -> "Experiment":
        batch = Batch(request=request, controllers=[c.digest for c in controllers], suite=suite)
        return cls(
            against=request.against, batches=[batch], scenarios=scenarios, controllers=controllers
        )

    @property
    def request(self) -> ExperimentRequest:
        """The latest request."""
        return self.batches[-1].request

    def with_controllers(self, controllers: list[ControllerSpec]) -> "Experiment":
        """Return an experiment with only the latest request and the given `controllers`."""
        experiment = self.from_request(
            self.request, self.scenarios, controllers, self.batches[-1].suite
        )
        return experiment.model_copy(update={"against": self.against})

    def iter_runs(self) -> Iterator[RunSpec]:
        """Yield each distinct run, ordered by batch and then by seed."""
        seen: set[RunKey] = set()
        for batch in self.batches:
            controllers = [c for c in self.controllers if c.digest in batch.controllers]
            scenarios = [
                s for s in self.scenarios if batch.scenarios is None or s.digest in batch.scenarios
            ]
            samples = [
                (c, r) for c in controllers for r in range(batch.request.repeats if c.model else 1)
            ]
            seeds = {c.digest: set(batch.get_seeds(c)) for c in controllers} if batch.suite else {}
            for seed in sorted({*parse_seeds(batch.request.seeds or 1)}.union(*seeds.values())):
                seed_samples = [(c, r) for c, r in samples if not seeds or seed in seeds[c.digest]]
                for scenario in scenarios:
                    for controller, repeat in seed_samples:
                        spec = RunSpec(scenario, controller, seed, repeat)
                        if spec.key not in seen:
                            yield spec
                            if len(self.batches) > 1:
                                seen.add(spec.key)

    def check_against(self) -> None:
        contestants = (c for c in self.controllers if not c.capabilities.is_reference)
        names = [name for controller in contestants for name in (controller.label, controller.kind)]
        if self.against and self.against not in names:
            hint = suggest_name(self.against, names)
            raise InputError(f"against: no contestant is called '{self.against}'. {hint}")

    @property
    def varied_keys(self) -> list[str]:
        specs: list[ScenarioSpec | ControllerSpec] = [*self.scenarios, *self.controllers]
        return list(dict.fromkeys(key for spec in specs for key in spec.varied))

    def get_output_directory(self, requested: str | Path | None) -> Path:
        """Return `requested`, or else the default directory.

        The default is unchanged when seeds are added or custom code is edited. Any other change of
        the inputs changes it.
        """
        if requested:
            return Path(requested)
        controllers = sorted(controller.inputs_digest for controller in self.controllers)
        digests = [[scenario.digest for scenario in self.scenarios], controllers]
        first_seed = str(self.request.seeds).partition("-")[0]
        names = dict.fromkeys(scenario.name for scenario in self.scenarios)
        stem = slugify(self.scenarios[0].name) if len(names) == 1 else "sweep"
        if self.request.suite:
            stem = f"bench-{slugify(self.request.suite)}"
        return Path("results", f"{stem}-{compute_digest([digests, first_seed])[:8]}")


def diff_mappings(*mappings: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each mapping, flattened and restricted to the dotted keys whose values differ."""
    flattened = [flatten_table(mapping) for mapping in mappings]
    keys = dict.fromkeys(key for mapping in flattened for key in mapping)
    differing_keys = [
        key for key in keys if any(m.get(key) != flattened[0].get(key) for m in flattened)
    ]
    return [{key: mapping.get(key) for key in differing_keys} for mapping in flattened]


def get_comparable_fields(spec: ScenarioSpec | ControllerSpec) -> dict[str, Any]:
    """Return the fields that identify `spec`, in a displayable form for `diff_mappings`."""
    if isinstance(spec, ScenarioSpec):
        return {key: value for key, value in spec.settings.items() if key != "question"} | {
            "name": spec.name,
            "weather_data": spec.weather_digest[:6] or "generated",
            "physics": spec.physics,
            "random_streams": spec.random_streams,
        }
    return spec.settings | {
        "kind": spec.kind,
        "prompt_text": compute_digest(spec.instructions)[:6],
        "code": compute_digest(spec.files)[:6],
        "revision": spec.revision,
        "model_digest": spec.model.digest[:12] if spec.model else None,
        "by_hand": spec.by_hand,
    }
