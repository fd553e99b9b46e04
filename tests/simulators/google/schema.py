"""The API's request types and error form, from its reference documentation."""

import json
import re

from aiohttp import web

# name[:type] with marks: ! required, * repeated, ^ beta only, | one of a union, ? one of a union
# that must be set. The default type is a string, and a number is a limit on its UTF-8 bytes.
TYPES = {
    "ChatRequest": "messages!*:Message conversationReference?:ConversationReference "
    "dataAgentContext?:DataAgentContext inlineContext?:Context "
    "clientManagedResourceContext?:ClientContext credentials:Credentials parent project^ "
    "lookerSettings:LookerSettings thinkingMode:ThinkingMode model:Model",
    "Message": "userMessage?:UserMessage systemMessage?:any timestamp messageId",
    "UserMessage": "text!",
    "ConversationReference": "conversation! dataAgentContext!:DataAgentContext",
    "DataAgentContext": "dataAgent! contextVersion:ContextVersion credentials^:Credentials",
    "ClientContext": "inlineContext!:Context conversationId agentId",
    "LookerSettings": "enableDevMode:bool",
    "Credentials": "oauth?:OAuth",
    "OAuth": "secret?:Secret token?:Token",
    "Secret": "clientId! clientSecret!",
    "Token": "accessToken!",
    "Conversation": "name agents!* labels:map title:63 kmsKey createTime lastUsedTime",
    "QueryDataRequest": "parent prompt! context!:QueryContext generationOptions:Generation",
    "QueryContext": "datasourceReferences!:Datasources parameterizedSecureViewParameters:Secure",
    "Secure": "parameters*:SecureParameter",
    "SecureParameter": "key! value!",
    "Generation": "generateQueryResult:bool generateNaturalLanguageAnswer:bool "
    "generateExplanation:bool generateDisambiguationQuestion:bool generateDebugInfo:bool",
    "DataAgent": "name displayName description labels:map kmsKey dataAnalyticsAgent:Analytics "
    "createTime updateTime deleteTime purgeTime bigqueryAgentAnalyticsEnabled:bool "
    "bigqueryAgentAnalyticsTable:Table",
    "Analytics": "stagingContext:Context publishedContext:Context lastPublishedContext:Context",
    "Context": "systemInstruction:250000 datasourceReferences!:Datasources options:Options "
    "exampleQueries*:Example lookerGoldenQueries*:Golden glossaryTerms*:Term "
    "schemaRelationships*:Relationship userFunctions:Functions",
    "Datasources": "bq?:BigQuery studio?:Studio looker?:Looker alloydb?^:AlloyDb "
    "spannerReference?^:Spanner cloudSqlReference?^:CloudSql bigtableReference?^:any "
    "firestoreReference?^:any",
    "BigQuery": "tableReferences*:Table propertyGraphReferences*:Graph searchScope:Scope "
    "agentContextReference^:ContextSet",
    "Table": "projectId! datasetId! tableId! schema:Schema",
    "Graph": "projectId! datasetId! propertyGraphId!",
    "Scope": "includeProjectIds* includeDatasetReferences*:Dataset",
    "Dataset": "projectId! datasetId!",
    "Schema": "fields*:Field description synonyms* tags* displayName filters*:DataFilter",
    "Field": "name type description mode synonyms* tags* displayName subfields*:Field category "
    "valueFormat",
    "DataFilter": "field value type:FilterType",
    "Studio": "studioReferences*:StudioSource",
    "StudioSource": "datasourceId!",
    "Looker": "exploreReferences!*:Explore credentials^:Credentials",
    "Explore": "lookmlModel! explore! schema:Schema lookerInstanceUri? "
    "privateLookerInstanceInfo?:PrivateLooker",
    "PrivateLooker": "lookerInstanceId serviceDirectoryName",
    "AlloyDb": "databaseReference!:AlloyDbDatabase agentContextReference:ContextSet",
    "AlloyDbDatabase": "projectId! region! clusterId! instanceId! databaseId! tableIds* "
    "databaseTableReferences*:DatabaseTable",
    "Spanner": "databaseReference!:SpannerDatabase agentContextReference:ContextSet",
    "SpannerDatabase": "engine!:SpannerEngine projectId! instanceId! databaseId! tableIds* "
    "databaseTableReferences*:DatabaseTable priority requestTag",
    "CloudSql": "databaseReference!:CloudSqlDatabase agentContextReference:ContextSet",
    "CloudSqlDatabase": "engine!:CloudSqlEngine projectId! region! instanceId! databaseId! "
    "tableIds* databaseTableReferences*:DatabaseTable",
    "DatabaseTable": "tableId! schema:Schema",
    "ContextSet": "contextSetId!",
    "Options": "chart^:ChartOptions analysis:Analysis datasource:Billing model:Model",
    "ChartOptions": "image:Image",
    "Image": "noImage|:Empty svg|:Empty",
    "Empty": "",
    "Analysis": "python:Python",
    "Python": "enabled:bool",
    "Billing": "bigQueryMaxBilledBytes:int64",
    "Example": "naturalLanguageQuestion:2000 sqlQuery:50000 parameters*:Parameter",
    "Parameter": "name! dataType! description",
    "Golden": "naturalLanguageQuestions* lookerQuery:LookerQuery",
    "LookerQuery": "model! explore! fields* filters*:Filter sorts* limit dynamicFields*:any "
    "queryId clientId",
    "Filter": "field! value",
    "Term": "displayName!:256 description!:5000 labels*",
    "Relationship": "leftSchemaPaths:Paths rightSchemaPaths:Paths sources*:Origin "
    "confidenceScore:number",
    "Paths": "tableFqn paths*",
    "Functions": "bqRoutines*:Routine",
    "Routine": "routineReference:RoutineName description",
    "RoutineName": "projectId! datasetId! routineId!",
    "GetPolicy": "resource options:PolicyOptions",
    "PolicyOptions": "requestedPolicyVersion:number",
    "SetPolicy": "resource policy!:Policy updateMask",
    "Policy": "version:number etag bindings*:Binding auditConfigs*:any",
    "Binding": "role! members!* condition:any",
}
ENUMS = {
    "ThinkingMode": ["FAST", "THINKING"],
    "Model": ["LATEST_GA_MODEL"],
    "ContextVersion": ["STAGING", "PUBLISHED"],
    "FilterType": ["ALWAYS_FILTER"],
    "SpannerEngine": ["GOOGLE_SQL", "POSTGRESQL"],
    "CloudSqlEngine": ["POSTGRESQL", "MYSQL"],
    "Origin": ["BIGQUERY_JOB_HISTORY", "LLM_SUGGESTED", "BIGQUERY_TABLE_CONSTRAINTS"],
}
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
VALID_ID = re.compile(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?")
FIELDS = {
    name: {
        match[1]: (match[2], match[3] or "string")
        for match in re.finditer(r"(\w+)([!*^|?]*)(?::(\w+))?", fields)
    }
    for name, fields in TYPES.items()
}
SCALARS = {"string": str, "bool": bool, "number": (int, float), "map": dict, "any": dict}


class APIError(Exception):
    def __init__(self, code, message, status=None):
        self.error = {"code": code, "message": message, "status": status or STATUSES.get(code)}

    def build_response(self, in_array=False):
        if self.error["code"] in (502, 504):  # A gateway's page, not the API's own error.
            return web.Response(status=self.error["code"], text="<html>", content_type="text/html")
        body = [{"error": self.error}] if in_array else {"error": self.error}
        return web.json_response(body, status=self.error["code"])


async def parse_body(request, kind, undocumented_fields=()):
    """The request's body as the service reads it: enums by name, and empty fields omitted."""
    try:
        body = json.loads(await request.read() or "{}")
    except ValueError:
        raise APIError(400, "Invalid JSON payload received.") from None
    return _parse_value(
        body, kind, kind, request.match_info["version"] != "v1", undocumented_fields
    )


def _parse_value(value, kind, path, is_beta, undocumented_fields):
    error = APIError(400, f"Invalid value at '{path}'.")
    if kind in ENUMS:
        if value in range(1, len(ENUMS[kind]) + 1):
            return ENUMS[kind][value - 1]
        if value not in ENUMS[kind]:
            raise error
    elif kind == "int64":
        if not re.fullmatch(r"-?\d+", str(value)):
            raise error
        return str(value)
    elif kind.isdecimal():
        if not isinstance(value, str) or len(value.encode()) > int(kind):
            raise error
    elif not isinstance(value, SCALARS.get(kind, dict)) or (
        kind == "map" and not all(isinstance(item, str) for item in value.values())
    ):
        raise error
    elif kind in FIELDS:
        return _parse_message(value, FIELDS[kind], path, is_beta, undocumented_fields)
    return value


def _parse_message(value, fields, path, is_beta, undocumented_fields):
    parsed = {}
    for name, item in value.items():
        if name in undocumented_fields:
            parsed[name] = item
            continue
        marks, kind = fields.get(name, ("", None))
        if kind is None or ("^" in marks and not is_beta):
            raise APIError(400, f"Unknown name \"{name}\" at '{path}': Cannot find field.")
        field_path = f"{path}.{name}"
        if item is None:
            continue
        if "*" not in marks:
            item = _parse_value(item, kind, field_path, is_beta, undocumented_fields)
        elif isinstance(item, list):
            item = [
                _parse_value(entry, kind, field_path, is_beta, undocumented_fields)
                for entry in item
            ]
        else:
            raise APIError(400, f"Invalid value at '{field_path}'.")
        if item or (item == {} and kind != "map"):
            parsed[name] = item
    union = [name for name, (marks, _) in fields.items() if "|" in marks or "?" in marks]
    requested_id = [name for name in union if name in parsed]
    if len(requested_id) > 1 or (union and not requested_id and "?" in fields[union[0]][0]):
        raise APIError(400, f"Exactly one of {union} must be set at '{path}'.")
    for name, (marks, _) in fields.items():
        if "!" in marks and name not in parsed:
            raise APIError(400, f"{path}.{name} is required.")
    return parsed


def strip_beta_fields(value, kind):
    """A stored resource as v1 returns it."""
    if isinstance(value, list):
        return [strip_beta_fields(item, kind) for item in value]
    if kind not in FIELDS:
        return value
    described = ((name, item, *FIELDS[kind].get(name, ("", ""))) for name, item in value.items())
    return {name: strip_beta_fields(v, of) for name, v, marks, of in described if "^" not in marks}


def get_page_size(request, max_size=100):
    return min(int(request.query.get("pageSize") or 0) or 50, max_size)
