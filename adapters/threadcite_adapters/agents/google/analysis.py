"""One run of the agent's Python analysis, reported as a separate source."""

from dataclasses import dataclass, field

from threadcite.protocols.agent import Step
from threadcite.report.model import DataTable, Part, Source
from threadcite_adapters.agents.google import charts, messages, results, wire
from threadcite_adapters.agents.google.citations import SourceRegistry


@dataclass
class Analysis:
    id: str
    question: str
    events: list[wire.AnalysisEvent] = field(default_factory=list)
    message_index: int = 0  # Of its latest event.

    @property
    def findings(self) -> list[str]:
        return [e.result_natural_language for e in self.events if e.result_natural_language]

    def build_step(self) -> Step:
        title = self.question or "Analysing with Python"
        if any(map(has_result, self.events)):
            return Step(self.id, title, "done")
        return Step(self.id, title, "failed" if any(e.error for e in self.events) else "running")

    def build_parts(self, sources: SourceRegistry, warnings: list[str]) -> list[Part]:
        notes, tables = [], []
        for event in self.events:
            table = results.parse_csv(event.result_csv_data)
            tables += [table] if table else []
            sections = {
                "Code": event.code,
                "Output": event.execution_output,
                "Error": event.execution_error or event.error,
                "Finding": event.result_natural_language,
                "Data": event.result_reference_data or ("" if table else event.result_csv_data),
            }
            notes += [f"{label}:\n{text}" for label, text in sections.items() if text]
        title = f"Python analysis: {self.question}".removesuffix(": ")
        excerpt = "\n\n".join(notes) or None
        last_table = tables[-1] if tables else None
        number = sources.add_source(Source(0, title, excerpt=excerpt, result=last_table))
        parts: list[Part] = [DataTable(title, table, number) for table in tables]
        for text in filter(None, (event.result_vega_chart_json for event in self.events)):
            if spec := charts.parse_spec(text):
                parts.append(charts.build_chart(spec, Source(number, title)))
            else:
                warnings.append(messages.CHART_UNREADABLE)
        return parts


def has_result(event: wire.AnalysisEvent) -> bool:
    return bool(
        event.result_natural_language
        or event.result_csv_data
        or event.result_vega_chart_json
        or event.result_reference_data
    )
