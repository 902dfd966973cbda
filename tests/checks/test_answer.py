"""The answer's envelope and its pointers."""

import json

import pytest
from support.project import shell

from agenttest.checks import evaluate
from agenttest.checks.schema_loading import prepare_schema
from agenttest.evidence.observation import Disk, Observation, Output
from agenttest.suite.yaml_reader import parse_document

ENVELOPE = {"type": "object", "required": ["n"], "properties": {"n": {"type": "number"}}}
DRAFT7 = "http://json-schema.org/draft-07/schema#"
BLOCK = '```json\n{"n": 1}\n```\n'
FILES = {"a.py": b"1\n2\n3\n", "open.py": b"1\r\n2", "empty": b"", "at:12": b"", "wide": "1\n2\n".encode("utf-16")}


def fit(schema, output, output_cut=False):
    return evaluate(
        "outcome.output_schema", prepare_schema(schema), Observation.of(output=Output(output, output_cut))
    ).status


def resolve(answer, *paths):
    return evaluate(
        "outcome.pointers", list(paths), Observation.of(output=Output(json.dumps(answer)), disk=Disk((), FILES.get))
    )


@pytest.mark.parametrize(
    "output",
    [
        ' {"n": 1}\n',
        f"Here:\n{BLOCK}Bye",
        BLOCK.replace("json", ""),
        BLOCK.replace("\n", "\r\n"),
        f"```sh\nls\n```\n{BLOCK}",
    ],
)
def test_the_envelope_is_found(output):
    assert fit(ENVELOPE, output) == "passed"


@pytest.mark.parametrize(
    "output",
    ["n is 1", "", 'So {"n": 1}', "{}", '{"n": "1"}', '{"n": NaN}', '{"n": 1e999}', BLOCK * 2, BLOCK[:-4], "[" * 5000],
    ids=lambda output: output[:20],
)
def test_anything_else_fails(output):
    assert fit(ENVELOPE, output) == "failed"


def test_quoted_prose_does_not_fit_a_schema_that_forgot_its_type():
    assert fit({"required": ["n"]}, '"all is well"') == "failed"


def test_a_cut_output_or_a_circular_schema_is_unobserved():
    assert fit(ENVELOPE, BLOCK, output_cut=True) == "unobserved"
    assert fit({"type": "object", "$ref": "#"}, "{}") == "unobserved"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date-time", "2024-02-29T10:00:00Z", "2023-02-29T10:00:00Z"),
        ("date", "2024-02-29", "today"),
        ("time", "10:00:00+01:00", "25:00:00Z"),
        ("duration", "P1DT2H", "PT"),
        ("uri", "urn:a:b", "a b"),
        ("email", "a@example.invalid", "@"),
        ("hostname", "example.invalid", "-a"),
    ],
)
def test_formats_are_asserted(name, good, bad):
    assert [fit({"format": name}, json.dumps(text)) for text in (good, bad)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("schema", "remedy"),
    [
        ([], "must be a mapping"),
        ({"type": "objet"}, "not a valid JSON Schema at type"),
        ({"pattern": "("}, "not a valid JSON Schema"),
        ({"type": "array", "items": {"requird": ["a"]}}, "Did you mean 'required'"),
        ({"$schema": DRAFT7, "prefixItems": [False]}, "unknown"),
        ({"$schema": DRAFT7, "$ref": "#/definitions/a", "definitions": {"a": {}}, "type": "object"}, "ignores"),
        ({"$schema": "mine", "type": "object"}, "not draft"),
        ({"$ref": "other.json"}, "nothing is fetched"),
        ({"$ref": "#/$defs/gone"}, "leads to no schema"),
        ({"format": "colour"}, "cannot be checked"),
        ({"then": {"type": "object"}}, "without 'if'"),
        ({}, "cannot fail"),
        ({"title": "a", "required": [], "properties": {"a": {}}, "additionalProperties": True}, "cannot fail"),
        ({"anyOf": [{"type": "object"}, {}]}, "cannot fail"),
        ({"$ref": "#"}, "cannot fail"),
    ],
)
def test_a_schema_that_would_not_be_checked_is_refused(schema, remedy):
    with pytest.raises(ValueError, match=remedy):
        prepare_schema(schema)


def test_local_references_are_followed():
    schema = {"$defs": {"word": {"pattern": "^a"}}, "properties": {"requird": {"$ref": "#/$defs/word"}}}
    assert [fit(schema, json.dumps({"requird": word})) for word in ("ab", "b")] == ["passed", "failed"]


def test_unquoted_yaml_is_read_as_its_keyword_wants():
    text = b"""
    additionalProperties: no
    required: [no]
    properties:
      no: {type: [number, null], maximum: 1.50, enum: [1.10]}
      word: {enum: [yes, no]}
      version: {type: string, const: 3.10}
      flag: {type: boolean, const: yes}
    """
    schema = prepare_schema(parse_document(text, "schema.yaml", {}).data)
    assert schema == prepare_schema(schema)
    assert schema == {
        "additionalProperties": False,
        "required": ["no"],
        "properties": {
            "no": {"type": ["number", "null"], "maximum": 1.5, "enum": [1.1]},
            "word": {"enum": ["yes", "no"]},
            "version": {"type": "string", "const": "3.10"},
            "flag": {"type": "boolean", "const": True},
        },
    }


@pytest.mark.parametrize("pointer", ["a.py", "a.py:3", "a.py:1-3", "open.py:2", "empty", "at:12", "wide:2"])
def test_a_pointer_resolves(pointer):
    assert resolve([{"at": pointer}], "$[].at").status == "passed"


@pytest.mark.parametrize(
    "pointer",
    ["arithmetic fact", "", "a.py:0", "a.py:4", "a.py:2-4", "a.py:3-2", "a.py:", "empty:1", "wide:3", "a\0", 3, None],
)
def test_one_bad_pointer_fails(pointer):
    result = resolve({"all": ["a.py", pointer]}, "all[]")
    assert result.status == "failed"
    assert result.message.startswith("$.all[1]: ")


@pytest.mark.parametrize("answer", [{}, {"all": "a.py"}, {"all": [{"at": "a.py"}, {}]}, "prose"])
def test_a_missing_key_fails(answer):
    assert resolve(answer, "all[].at").status == "failed"


def test_a_path_with_no_value_is_unobserved_unless_another_fails():
    assert resolve({"all": [], "one": "a.py"}, "one", "all[].at").status == "unobserved"
    assert resolve({"all": [], "one": "b.py"}, "one", "all[].at").status == "failed"


@pytest.mark.slow
def test_pointers_resolve_in_a_real_workspace(project):
    script = 'mkdir sub; echo 1 > sub/a; echo 1 > ../outside; ln -s ../outside link; printf \'{"at": "%s"}\' "$1"'
    expect = {"outcome": {"pointers": ["at"], "output_schema": {"type": "object", "required": ["at"]}}}
    prompts = ["sub/a:1", "sub/a:2", "sub", "../outside", "link", "x" * 5000]
    project.suite(shell(script), *({"prompt": prompt, "expect": expect} for prompt in prompts))
    assert list(project.cli("run").outcomes.values()) == ["passed", *["assertion"] * 5]
