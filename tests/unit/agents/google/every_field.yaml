# An agent that uses every documented field of a BigQuery agent.
displayName: Shop
description: Orders and returns
labels:
  team: sales
  year: 2026
kmsKey: projects/acme/locations/global/keyRings/ring/cryptoKeys/key
bigqueryAgentAnalyticsEnabled: true
bigqueryAgentAnalyticsTable: {projectId: acme, datasetId: logs, tableId: agent}
dataAnalyticsAgent:
  stagingContext:
    systemInstruction: |
      Revenue is net of returns.
      Größen sind in cm.
    datasourceReferences:
      bq:
        tableReferences:
          - projectId: acme
            datasetId: shop
            tableId: 2026
            schema:
              displayName: Orders
              description: One row for each order
              synonyms: [sales]
              tags: [core]
              filters:
                - {field: country, value: NO, type: ALWAYS_FILTER}
              fields:
                - name: address
                  type: RECORD
                  mode: NULLABLE
                  description: Where it went
                  displayName: Address
                  synonyms: [place]
                  tags: [personal]
                  category: dimension
                  valueFormat: 0.00
                  subfields:
                    - {name: postcode, type: STRING}
        propertyGraphReferences:
          - {projectId: acme, datasetId: shop, propertyGraphId: network}
        searchScope:
          includeProjectIds: [acme]
          includeDatasetReferences:
            - {projectId: acme, datasetId: archive}
    options:
      chart:
        image:
          svg: {}
      analysis:
        python:
          enabled: true
      datasource:
        bigQueryMaxBilledBytes: 9007199254740993
    exampleQueries:
      - naturalLanguageQuestion: Orders in @year?
        sqlQuery: SELECT COUNT(*) FROM orders WHERE year = @year
        parameters:
          - {name: year, dataType: INT64, description: A calendar year}
    lookerGoldenQueries:
      - naturalLanguageQuestions: ["Top regions?"]
        lookerQuery:
          model: shop
          explore: orders
          fields: [orders.region]
          filters:
            - {field: orders.year, value: 2026}
          sorts: [orders.region desc]
          limit: 10
    glossaryTerms:
      - {displayName: AOV, description: Average order value, labels: [metric]}
    schemaRelationships:
      - leftSchemaPaths: {tableFqn: orders, paths: [id]}
        rightSchemaPaths: {tableFqn: returns, paths: [order_id]}
        sources: [LLM_SUGGESTED]
        confidenceScore: 0.9
    userFunctions:
      bqRoutines:
        - routineReference: {projectId: acme, datasetId: shop, routineId: margin}
          description: Margin of an order
local:
  title: The shop on this machine
