"""Models of a data agent's context: instructions, example queries, glossary and joins."""

# Ruff cannot see that `Document` is a pydantic model, which copies its defaults.
# ruff: noqa: RUF012

from typing import Self

from pydantic import Field, model_validator

from threadcite_adapters.agents.common.yaml_documents import Document, UntypedDocument


class Parameter(Document):
    name: str = Field(min_length=1)
    data_type: str = "STRING"
    description: str = ""


class ExampleQuery(Document):
    """`@name` stands for a parameter, in the question and in the SQL."""

    natural_language_question: str = ""
    sql_query: str = ""
    parameters: list[Parameter] = []


class GlossaryTerm(Document):
    display_name: str = Field(min_length=1)
    description: str = Field(min_length=1)
    labels: list[str] = []


class SchemaPaths(Document):
    table_fqn: str = ""
    paths: list[str] = []


class SchemaRelationship(Document):
    left_schema_paths: SchemaPaths
    right_schema_paths: SchemaPaths
    sources: list[str] = []
    confidence_score: float | None = None

    @model_validator(mode="after")
    def _check_path_counts(self) -> Self:
        if len(self.left_schema_paths.paths) != len(self.right_schema_paths.paths):
            raise ValueError("give both sides the same number of paths")
        return self


class Context(Document):
    system_instruction: str = ""
    datasource_references: UntypedDocument | None = None
    options: UntypedDocument | None = None
    example_queries: list[ExampleQuery] = []
    looker_golden_queries: list[UntypedDocument] = []
    glossary_terms: list[GlossaryTerm] = []
    schema_relationships: list[SchemaRelationship] = []
    user_functions: UntypedDocument | None = None


class Contexts(Document):
    staging_context: Context | None = None
    published_context: Context | None = None
    last_published_context: Context | None = None


class DataAgent(Document):
    name: str = ""
    display_name: str = ""
    description: str = ""
    labels: dict[str, str] = {}
    data_analytics_agent: Contexts | None = None

    @property
    def newest_context(self) -> Context | None:
        contexts = self.data_analytics_agent or Contexts()
        candidates = (contexts.staging_context, contexts.published_context)
        return next((context for context in candidates if context and context.to_wire()), None)
