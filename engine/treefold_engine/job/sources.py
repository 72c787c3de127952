"""The ways to name an array."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from pydantic import Discriminator, Field, FiniteFloat, Tag, model_validator

from treefold_engine.job.base import Dim, Part

MAX_VARIABLES = 1000

Uri: TypeAlias = Annotated[str, Field(min_length=1, max_length=4096)]
Name: TypeAlias = Annotated[str, Field(min_length=1, max_length=255)]
Missing: TypeAlias = Annotated[list[int | float], Field(max_length=16)]
Units: TypeAlias = Annotated[str, Field(min_length=1, max_length=200)]


class Overrides(NamedTuple):
    """What a source says of one variable, in place of what its file says."""

    missing: list[int | float] | None = None
    scale: float | None = None
    offset: float | None = None
    units: str | None = None

    @property
    def fields(self) -> list[str]:
        """Those that are set."""
        return [name for name, value in zip(self._fields, self, strict=True) if value is not None]


class Decode(Part):
    """How stored values become the values that a job sees. A map gives a value for each variable it names."""

    decode: bool = True
    missing: Missing | dict[str, Missing] | None = None
    """The stored values that are missing, in place of the file's markers and valid range."""
    scale: FiniteFloat | dict[str, FiniteFloat] | None = None
    """In place of the file's `scale_factor`."""
    offset: FiniteFloat | dict[str, FiniteFloat] | None = None
    """In place of the file's `add_offset`."""
    units: Units | dict[str, Units] | None = None
    """What each file's values are converted to."""

    @model_validator(mode="after")
    def _converts_decoded_values(self) -> Self:
        if self.units is not None and not self.decode:
            raise ValueError("'units' converts decoded values. Leave out 'units' or 'decode'")
        return self

    def overrides_for(self, variable: str | None) -> Overrides:
        """For None, only those that are not maps."""
        values = (getattr(self, name) for name in Overrides._fields)
        return Overrides(*(value.get(variable) if isinstance(value, dict) else value for value in values))

    @property
    def named_variables(self) -> list[str]:
        return [variable for values in self._maps().values() for variable in values]

    def only_by_name(self) -> "Decode":
        """For coordinates and bounds, which a single value is never meant for."""
        return Decode(decode=self.decode, **self._maps())

    def _maps(self) -> dict[str, Any]:
        return {name: value for name in Overrides._fields if isinstance(value := getattr(self, name), dict)}


class StoredSource(Decode):
    """A file or store under a root, or several joined along `concat`."""

    elsewhere: ClassVar = {"path": "'uri'", "url": "'uri'", "var": "'variable'", "concat_dim": "'concat'"}

    uri: Uri | Annotated[list[Uri], Field(min_length=1)]
    variable: str | None = None
    variables: Literal["*"] | Annotated[list[str], Field(min_length=1, max_length=MAX_VARIABLES)] | None = (
        None
    )
    concat: Dim | None = None
    labels: list[Any] | Annotated[str, Field(max_length=200)] | None = None
    """For files stacked along a new dimension: one for each, or a date's pattern to find in its name."""
    overlap: Literal["first", "last"] | None = None
    """Whose values count where files share a label along `concat`."""
    index: Name | None = None
    """Of a CSV file: the column that labels its rows, and names their dimension."""
    strict: bool = False
    append_only: bool = False
    """A promise that a Zarr store only grows, so that a refresh need not read it again."""
    branch: Name | None = None
    """Of an Icechunk repository, as are the next two. Without any of them, `main` is read."""
    tag: Name | None = None
    snapshot: Name | None = None

    @model_validator(mode="after")
    def _names_one_revision(self) -> Self:
        if len(self._revisions()) > 1:
            raise ValueError("Give only one of 'branch', 'tag' and 'snapshot'")
        return self

    @property
    def revision(self) -> tuple[str, str] | None:
        """The one of those three that is set, and its value."""
        return next(iter(self._revisions()), None)

    def _revisions(self) -> list[tuple[str, str]]:
        named = {"branch": self.branch, "tag": self.tag, "snapshot": self.snapshot}
        return [(kind, name) for kind, name in named.items() if name is not None]


class CoordinateSpec(Part):
    """Labels given inline or as an upload. With CF `units` and `calendar` in `attrs`, numbers are dates."""

    dims: list[str] | None = None
    data: Any = None
    upload: str | None = None
    dtype: str | None = None
    attrs: dict[str, str] = Field(default_factory=dict)


class Labelled(Part):
    name: Name | None = None
    """What an expression may call it."""
    dims: list[str] | None = None
    missing: Annotated[list[int], Field(max_length=16)] | None = None
    """The whole numbers that stand for missing values. Even if it is empty, NaN are skipped by default."""
    coords: dict[str, list[Any] | CoordinateSpec] = Field(default_factory=dict)
    attrs: dict[str, str] = Field(default_factory=dict)


class InlineSource(Labelled):
    """Nested lists."""

    data: Any
    dtype: str | None = None


class UploadSource(Labelled):
    """An uploaded `.npy` file."""

    upload: str


class ResultSource(Part):
    """An output of an earlier job. `name` may be left out when it has only one."""

    job: str
    name: str | None = None


def source_form(value: Any) -> str | None:
    if isinstance(value, str):
        return "<path>"
    keys = value if isinstance(value, dict) else getattr(type(value), "model_fields", ())
    return next((f"<{key}>" for key in ("uri", "data", "upload", "job") if key in keys), None)


SourceSpec: TypeAlias = StoredSource | InlineSource | UploadSource | ResultSource

SourceField: TypeAlias = Annotated[
    Annotated[Uri, Tag("<path>")]
    | Annotated[StoredSource, Tag("<uri>")]
    | Annotated[InlineSource, Tag("<data>")]
    | Annotated[UploadSource, Tag("<upload>")]
    | Annotated[ResultSource, Tag("<job>")],
    Discriminator(
        source_form,
        custom_error_type="source",
        custom_error_message="A source is a path, or an object with 'uri', 'data', 'upload' or 'job'",
    ),
]


def source_spec(field: SourceField) -> SourceSpec:
    return StoredSource(uri=field) if isinstance(field, str) else field
