"""An answer as a file: a source's full result as CSV, or the whole report as HTML."""
