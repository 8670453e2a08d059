from tests.harness.programs import apicurio_jar  # noqa: F401  # MOVED
