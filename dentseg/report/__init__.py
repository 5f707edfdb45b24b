"""Statistics, tables, figures and pages. A comparison reads records, and never the data."""
