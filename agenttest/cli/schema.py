import click


@click.command("schema")
@click.argument("kind", type=click.Choice(["suite", "agent", "report", "lineage"]), default="suite")
def command(kind: str) -> None:
    """Print the JSON Schema of a file format. Default: suite.

    \b
    Example:
      agenttest schema suite > testsuite/suite.schema.json
    """
    import json

    from agenttest.schemas import published_schema

    click.echo(json.dumps(published_schema(kind), indent=2))
