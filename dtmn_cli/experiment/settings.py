"""Every setting, with its default and range, and the files that give them values."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dtmn_cli.errors import DtmnError, raise_faults, suggest
from dtmn_cli.files import PACKAGE, read_text

Values = dict[str, Any]  # `section.key` -> value

PRESETS = PACKAGE / "experiment" / "presets"
Width = Annotated[int, Field(ge=1, le=16_384)]
Steps = Annotated[int, Field(ge=1, le=10_000_000)]
Batch = Annotated[int, Field(ge=4, le=8192)]
Rate = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Share = Annotated[float, Field(ge=0, le=1)]
Context = Annotated[list[Annotated[int, Field(ge=-100, le=-1)]], Field(min_length=1)]
Choice = Literal["choose", "yes", "no"]
Optimiser = Literal["adamw", "sgd"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class MfccSettings(Section):
    """Named as in Kaldi's compute-mfcc-feats, with the same defaults but for the first two."""

    sample_frequency: float = Field(
        default=0,
        ge=0,
        le=96_000,
        description="Hz; 0 is the lowest rate in the training set, at most 16,000",
    )
    dither: float = Field(
        default=0, ge=0, le=1000, description="noise, in 16-bit steps; Kaldi's default is 1"
    )
    frame_length: float = Field(default=25, ge=2, le=500, description="milliseconds")
    frame_shift: float = Field(default=10, ge=1, le=500, description="milliseconds")
    preemphasis_coefficient: Share = 0.97
    remove_dc_offset: bool = True
    window_type: Literal["povey", "hanning", "hamming", "blackman", "rectangular"] = "povey"
    round_to_power_of_two: bool = True
    snip_edges: bool = True
    num_mel_bins: int = Field(default=23, ge=3, le=256)
    low_freq: float = Field(default=20, ge=0, description="Hz")
    high_freq: float = Field(default=0, description="Hz; 0 or less counts down from half the rate")
    num_ceps: int = Field(default=13, ge=1, le=256)
    use_energy: bool = True
    raw_energy: bool = True
    energy_floor: float = Field(default=0, ge=0)
    cepstral_lifter: float = Field(default=22, ge=0)


class IvectorSettings(Section):
    dimension: int = Field(default=20, ge=0, le=800, description="0 leaves i-vectors out")
    components: int = Field(default=32, ge=1, le=512, description="Gaussians in the UBM")
    ubm_iterations: int = Field(default=20, ge=1, le=1000)
    iterations: int = Field(default=5, ge=1, le=1000, description="of the extractor's training")


class EncoderSettings(Section):
    name: str = Field(default="", description="a Hugging Face name or a folder; empty for MFCCs")
    layers: int = Field(
        default=0, ge=0, description="the last layer pooled; 0 is three quarters of the depth"
    )
    first_layer: int = Field(default=1, ge=1, description="the first layer pooled")
    copies: int = Field(default=2, ge=0, le=16, description="degraded copies of each training clip")


class SsrSettings(Section):
    label_share: Rate = Field(
        default=1, description="share of the training labels that stages 2 to 4 may see"
    )
    folds: int = Field(default=4, ge=2, le=100, description="groups of speakers held out in turn")
    remove_mean: Choice = Field(
        default="choose",
        description="frames: sliding mean normalisation; `choose` tries both ways on held-out "
        "speakers",
    )
    ivectors: Choice = Field(default="choose", description="frames: append the i-vector to each")
    width: Width = 96
    pooled_width: Width = Field(default=192, description="frames: the layer that is pooled")
    steps: Steps = Field(default=500, description="frames: for each fold's network")
    batch: Batch = 32
    crop_frames: int = Field(
        default=150, ge=1, le=10_000, description="frames: longest training excerpt"
    )
    noise: Weight = Field(
        default=0.5,
        description="frames: how far each training excerpt is disturbed; "
        "a fifth of it if the mean is kept",
    )
    learning_rate: Rate = 0.004
    ridge: list[Annotated[float, Field(gt=0)]] = Field(
        default=[0.1, 0.5, 3.0, 100.0],
        min_length=1,
        description="vectors: penalties to choose from",
    )


class ConstraintSettings(Section):
    pairs_per_utterance: float = Field(default=1, ge=0, le=100, description="the paper's n_pc / n")
    confidence: Share = Field(
        default=0.7, description="least SSR probability for unlabelled speech to be linked"
    )


class SdtecSettings(Section):
    method: Literal["paper", "tuned"] = Field(
        default="tuned", description="`tuned` departs from the paper as docs/method.md lists"
    )
    alpha: Weight = Field(default=0.97, description="weight of reconstruction, Eq. 4")
    beta: Weight = Field(default=0.98, description="weight of the clustering loss, Eq. 4")
    gamma: Weight = Field(default=30, description="weight of the constraints, Eq. 2; 0 gives DTEC")
    width: Width = 96
    embedding: Width = Field(default=32, description="for each member")
    members: int = Field(
        default=4, ge=1, le=32, description="frames: autoencoders trained side by side"
    )
    axes: Width = Field(default=768, description="vectors: principal axes kept")
    pretrain_steps: Steps = 500
    steps: Steps = Field(default=50, description="most steps of the clustering phase")
    tolerance: Share = Field(
        default=0.001, description="stop when a smaller share of assignments changes"
    )
    batch: Batch = 32
    crop_frames: int = Field(
        default=150, ge=1, le=10_000, description="frames: longest training excerpt"
    )
    noise: Weight = Field(default=0.5, description="how far each training input is disturbed")
    learning_rate: Rate = 0.004
    optimiser: Optimiser = "adamw"


class HmmSettings(Section):
    states: int = Field(default=80, ge=1, le=1000)
    emissions: Literal["categorical", "gaussian"] = "categorical"
    pseudocount: float = Field(
        default=0.5, gt=0, description="imagined transitions out of each state"
    )
    iterations: int = Field(default=150, ge=1, le=100_000, description="at most")
    max_gap: float = Field(
        default=30, ge=0, description="seconds of silence that end a run, in stages 5 to 7"
    )


class TdnnSettings(Section):
    inputs: Literal["both", "embedding"] = Field(
        default="both", description="`both` adds the SSR's posterior to the SDTEC embedding"
    )
    adapt: bool = Field(
        default=True, description="adapt the SSR's posterior to the speaker, in stages 6 and 7"
    )
    hmm_prior: bool = Field(
        default=True,
        description="add the HMM's one-step prediction to the output, and let it guide adaptation",
    )
    first_context: Context = Field(
        default=[-1, -2, -3], description="layer 1's taps; -1 is the latest state"
    )
    second_context: Context = Field(
        default=[-1, -3], description="layer 2's taps; -1 is layer 1's latest output"
    )
    width: Width = 64
    steps: Steps = 300
    batch: Batch = 256
    learning_rate: Rate = 0.005
    optimiser: Optimiser = "adamw"


class PredictSettings(Section):
    mode: Literal["causal", "offline"] = Field(
        default="causal", description="`offline` also uses later speech"
    )
    context: Literal["auto", "dtmn", "none"] = Field(
        default="auto", description="`auto` keeps constructed dynamics away from real recordings"
    )


class TransitionSettings(Section):
    max_gap: float = Field(
        default=30, ge=0, description="seconds of silence across which nothing is counted"
    )
    group_by: list[str] = Field(
        default=["gender", "role"], description="columns to report apart, where present"
    )


class ScoreSettings(Section):
    allow_overlap: bool = Field(
        default=False, description="score a set that shares speakers or audio with training"
    )


class CompareSettings(Section):
    runs: int = Field(default=1, ge=1, le=100, description="seeds")
    trials: int = Field(default=4, ge=1, le=4, description="for each system, on dev")
    dynamics: list[str] = Field(
        default=[], description="orders to construct; empty for the data's own sequences"
    )


class AblateSettings(Section):
    runs: int = Field(default=1, ge=1, le=100, description="seeds")
    sweeps: list[str] = Field(
        default=[], description="built-in names or KEY=V1,V2; empty for all that are built in"
    )


class Settings(Section):
    mfcc: MfccSettings
    ivector: IvectorSettings
    encoder: EncoderSettings
    ssr: SsrSettings
    constraints: ConstraintSettings
    sdtec: SdtecSettings
    hmm: HmmSettings
    tdnn: TdnnSettings
    predict: PredictSettings
    transitions: TransitionSettings
    score: ScoreSettings
    compare: CompareSettings
    ablate: AblateSettings

    def values(self, *prefixes: str) -> Values:
        """Settings by `section.key`, all of them or those that start with one of `prefixes`."""
        return {k: v for k, v in _flat(self.model_dump()).items() if k.startswith(prefixes or "")}


SECTIONS: dict[str, type[Section]] = Settings.__annotations__
KEYS = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]


def _flat(tables: Mapping[str, Any]) -> Values:
    values: Values = {}
    for name, table in tables.items():
        values |= (
            {f"{name}.{k}": v for k, v in table.items()}
            if isinstance(table, dict)
            else {name: table}
        )
    return {key.replace("-", "_"): value for key, value in values.items()}


def resolve(values: Mapping[str, Any], source: object) -> Settings:
    """Defaults with `values` laid over them. `source` is named if any is wrong."""
    faults = [f"'{key}' is no setting. {suggest(key, KEYS)}" for key in values if key not in KEYS]
    tables: dict[str, Values] = {name: {} for name in SECTIONS}
    for key in values.keys() & KEYS:
        section, name = key.split(".")
        tables[section][name] = values[key]
    try:
        settings = Settings.model_validate(tables)
    except ValidationError as error:
        faults += [
            f"{'.'.join(map(str, fault['loc'][:2]))} = {fault['input']!r}: {fault['msg']}."
            for fault in error.errors()
        ]
    raise_faults(f"{source} has wrong settings", faults)
    return settings


def parse_value(text: str) -> Any:
    """A value as in TOML, except that text needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def parse_assignments(assignments: Iterable[str]) -> Values:
    """Each is `section.key=value`."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise DtmnError(f"--set {assignment}: write section.key=value, as in hmm.states=40.")
        values[key.replace("-", "_")] = parse_value(text)
    resolve(values, "The command line")
    return values


def built_in_presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def read_preset(name: str) -> Values:
    """Every setting's value under a built-in preset or a TOML file, which may name a `base`."""
    path = PRESETS / f"{name}.toml" if name in built_in_presets() else Path(name)
    if not path.is_file():
        raise DtmnError(
            f"--preset {name} is neither a file nor built in. {suggest(name, built_in_presets())}"
        )
    try:
        text = path.read_text("utf-8") if path.parent == PRESETS else read_text(path)
        values = _flat(tomllib.loads("\n".join(text.splitlines())))
    except tomllib.TOMLDecodeError as error:
        raise DtmnError(f"{path} is not valid TOML: {error}. Correct that line.") from None
    if name != "small":
        if (base := values.pop("base", "small")) not in built_in_presets():
            raise DtmnError(
                f"{path}: base '{base}' is unknown. {suggest(str(base), built_in_presets())}"
            )
        values = read_preset(base) | values
    return resolve(values, path).values()


def read_mfcc_conf(path: Path) -> Values:
    """Kaldi's `--option=value` lines."""
    values: Values = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        option, equals, value = (part.strip() for part in line.partition("#")[0].partition("="))
        if option and not option.startswith("--"):
            raise DtmnError(f"{path}:{number}: expected --option=value, found '{line.strip()}'.")
        key = option[2:].replace("-", "_").lower()
        if key not in ("", "allow_downsample", "allow_upsample"):  # audio is always converted
            values[f"mfcc.{key}"] = value if equals else True
    resolve(values, path)
    return values
