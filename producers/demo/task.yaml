objective: Fix keep_positive so that it returns only the numbers greater than 0.
files: [numbers_kit.py]
tests: [test_numbers_kit.py]
gates: [schema, format, lint, unit]
