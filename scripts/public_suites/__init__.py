"""Run the test suites of public Kubernetes clients against `kubejam serve --preset kind`."""
