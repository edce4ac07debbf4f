"""Running a dataset's plan: lowering its steps to operators, and reading their rows by number."""
