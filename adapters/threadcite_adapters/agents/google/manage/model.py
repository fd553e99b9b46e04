"""Every documented field of a DataAgent, with Google's limits. Unknown fields are kept."""

# Ruff cannot see that `Document` is a pydantic model, which copies its defaults.
# ruff: noqa: RUF012

from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, model_validator

from threadcite_adapters.agents.common import context as common
from threadcite_adapters.agents.common.yaml_documents import Document, UntypedDocument


def _limit_bytes(max_bytes: int) -> AfterValidator:
    def validate_size(text: str) -> str:
        if len(text.encode()) > max_bytes:
            raise ValueError(f"Google takes at most {max_bytes:,} bytes here; shorten it")
        return text

    return AfterValidator(validate_size)


def _normalize_integer(text: str) -> str:
    if not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise ValueError("write a whole number, with digits only")
    return str(int(text))


Required = Annotated[str, Field(min_length=1)]


class AgentDocument(Document):
    enums: ClassVar[dict[str, tuple[str, ...]]] = {}  # The documented values, by key.


class OneOf(AgentDocument):
    """Takes exactly one key, which may be of a kind that is newer than this model."""

    @model_validator(mode="after")
    def _validate_single_key(self) -> Self:
        if len(self.to_wire()) != 1:
            kinds = ", ".join(str(field.alias) for field in type(self).model_fields.values())
            raise ValueError(f"give exactly one of {kinds}")
        return self


class Column(AgentDocument):
    name: str = ""
    type: str = ""
    description: str = ""
    mode: str = ""
    synonyms: list[str] = []
    tags: list[str] = []
    display_name: str = ""
    subfields: list[Column] = []
    category: str = ""
    value_format: str = ""


class DataFilter(AgentDocument):
    enums = {"type": ("ALWAYS_FILTER",)}
    field: str = ""
    value: str = ""
    type: str = ""


class TableSchema(AgentDocument):
    fields: list[Column] = []
    description: str = ""
    synonyms: list[str] = []
    tags: list[str] = []
    display_name: str = ""
    filters: list[DataFilter] = []


class HasSchema(AgentDocument):
    Schema: TableSchema | None = None  # The key is `schema`, a name that pydantic reserves.


class Dataset(AgentDocument):
    project_id: Required
    dataset_id: Required


class Table(HasSchema, Dataset):
    table_id: Required


class PropertyGraph(Dataset):
    property_graph_id: Required


class SearchScope(AgentDocument):
    include_project_ids: list[str] = []
    include_dataset_references: list[Dataset] = []


class ContextSet(AgentDocument):
    context_set_id: Required


class HasContextSet(AgentDocument):
    agent_context_reference: ContextSet | None = None


class BigQuery(HasContextSet):
    table_references: list[Table] = []
    property_graph_references: list[PropertyGraph] = []
    search_scope: SearchScope | None = None

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not any(self.to_wire().values()):
            raise ValueError("give tableReferences, propertyGraphReferences or searchScope")
        return self


class StudioSource(AgentDocument):
    datasource_id: Required


class Studio(AgentDocument):
    studio_references: list[StudioSource] = []


class PrivateInstance(AgentDocument):
    looker_instance_id: str = ""
    service_directory_name: str = ""


class Explore(HasSchema):
    lookml_model: Required
    explore: Required
    looker_instance_uri: str = ""
    private_looker_instance_info: PrivateInstance | None = None

    @model_validator(mode="after")
    def _validate_single_instance(self) -> Self:
        if bool(self.looker_instance_uri) == bool(self.private_looker_instance_info):
            raise ValueError("give either lookerInstanceUri or privateLookerInstanceInfo")
        return self


class Looker(AgentDocument):
    explore_references: list[Explore] = Field(min_length=1)


class DatabaseTable(HasSchema):
    table_id: Required


class Database(AgentDocument):
    project_id: Required
    instance_id: Required
    database_id: Required
    table_ids: list[str] = []
    database_table_references: list[DatabaseTable] = []


class AlloyDbDatabase(Database):
    region: Required
    cluster_id: Required


class SpannerDatabase(Database):
    enums = {"engine": ("GOOGLE_SQL", "POSTGRESQL")}
    engine: Required
    priority: str = ""
    request_tag: str = ""


class CloudSqlDatabase(Database):
    enums = {"engine": ("POSTGRESQL", "MYSQL")}
    engine: Required
    region: Required


class AlloyDb(HasContextSet):
    database_reference: AlloyDbDatabase


class Spanner(HasContextSet):
    database_reference: SpannerDatabase


class CloudSql(HasContextSet):
    database_reference: CloudSqlDatabase


class Datasources(OneOf):
    bq: BigQuery | None = None
    studio: Studio | None = None
    looker: Looker | None = None
    alloydb: AlloyDb | None = None
    spanner_reference: Spanner | None = None
    cloud_sql_reference: CloudSql | None = None


class Image(AgentDocument):
    no_image: AgentDocument | None = None
    svg: AgentDocument | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_null_value(cls, data: Any) -> Any:
        """Neither option has fields, so `svg:` means `svg: {}`."""
        if not isinstance(data, dict):
            return data
        if len(data) > 1:
            raise ValueError("give either noImage or svg")
        return {key: {} if value is None else value for key, value in data.items()}


class ChartOptions(AgentDocument):
    image: Image | None = None


class Python(AgentDocument):
    enabled: bool = False


class AnalysisOptions(AgentDocument):
    python: Python | None = None


class DatasourceOptions(AgentDocument):
    big_query_max_billed_bytes: Annotated[str, AfterValidator(_normalize_integer)] = ""


class Options(AgentDocument):
    chart: ChartOptions | None = None
    analysis: AnalysisOptions | None = None
    datasource: DatasourceOptions | None = None
    model: str = ""


class ExampleQuery(common.ExampleQuery):
    natural_language_question: Annotated[str, _limit_bytes(2000)] = ""
    sql_query: Annotated[str, _limit_bytes(50_000)] = ""

    @model_validator(mode="after")
    def _send_default_types(self) -> Self:
        for parameter in self.parameters:
            parameter.model_fields_set.add("data_type")  # Google requires it.
        return self


class LookerFilter(AgentDocument):
    field: Required
    value: str = ""


class LookerQuery(AgentDocument):
    model: Required
    explore: Required
    fields: list[str] = []
    filters: list[LookerFilter] = []
    sorts: list[str] = []
    limit: str = ""
    query_id: str = ""
    client_id: str = ""


class GoldenQuery(AgentDocument):
    natural_language_questions: list[str] = []
    looker_query: LookerQuery | None = None


class GlossaryTerm(common.GlossaryTerm):
    display_name: Annotated[Required, _limit_bytes(256)]
    description: Annotated[Required, _limit_bytes(5000)]


class Relationship(common.SchemaRelationship, AgentDocument):
    enums = {"sources": ("BIGQUERY_JOB_HISTORY", "LLM_SUGGESTED", "BIGQUERY_TABLE_CONSTRAINTS")}
    confidence_score: float | None = Field(None, allow_inf_nan=False)


class RoutineName(Dataset):
    routine_id: Required


class Routine(AgentDocument):
    routine_reference: RoutineName | None = None
    description: str = ""


class Functions(AgentDocument):
    bq_routines: list[Routine] = []


class Context(AgentDocument):
    system_instruction: Annotated[str, _limit_bytes(250_000)] = ""
    datasource_references: Datasources
    options: Options | None = None
    example_queries: list[ExampleQuery] = []
    looker_golden_queries: list[GoldenQuery] = []
    glossary_terms: list[GlossaryTerm] = []
    schema_relationships: list[Relationship] = []
    user_functions: Functions | None = None


class Contexts(AgentDocument):
    staging_context: Context | None = None
    published_context: Context | None = None
    last_published_context: UntypedDocument | None = None


class DataAgent(AgentDocument):
    name: str = ""
    display_name: str = Field("", max_length=256)
    description: str = Field("", max_length=1024)
    labels: dict[str, str] = {}
    kms_key: str = ""
    bigquery_agent_analytics_enabled: bool = False
    bigquery_agent_analytics_table: Table | None = None
    data_analytics_agent: Contexts
    create_time: str = ""
    update_time: str = ""
    delete_time: str = ""
    purge_time: str = ""
