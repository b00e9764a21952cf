"""Tables, figures and the report page, from result files alone."""
