# Goes in the project's root, beside pyproject.toml, uv.lock and threadcite.toml.
# Add no requirements.txt: with one, Databricks installs with pip on Python 3.11.
# Databricks sets DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET for the app's own identity.
command:
  - sh
  - -c
  - THREADCITE_LISTEN=0.0.0.0:$DATABRICKS_APP_PORT exec threadcite serve
env:
  # Each valueFrom is the key of a secret resource of the app.
  - name: SLACK_BOT_TOKEN
    valueFrom: slack-bot-token
  - name: SLACK_APP_TOKEN
    valueFrom: slack-app-token
  # The app's disk does not outlive a restart, so this is a PostgreSQL address.
  - name: THREADCITE_DATABASE
    valueFrom: database-address
