import pytest

from minifuser.codegen import CodeTemplate, TemplateEnv, TemplateError

ENV = TemplateEnv(name="x", items=["a", "b"], empty=[], block="if (p)\n  q;", dollar="$name")


def test_a_child_reads_through_and_keeps_its_writes():
    parent = TemplateEnv(hi="foo", what=["is", "this"])
    child = TemplateEnv(parent)
    child["hi"], child["own"] = "foo2", "mine"
    assert (parent["hi"], child["hi"], child["what"]) == ("foo", "foo2", ["is", "this"])
    assert "own" in child and "own" not in parent


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("f($name, ${name}s)", "f(x, xs)"),
        ("{\n    $items\n}", "{\n    a\n    b\n}"),
        ("$items", "a\nb"),
        ("\t${items}", "\ta\n\tb"),
        ("  $block", "  if (p)\n    q;"),
        ("f($items)", "f(a, b)"),
        ("f(p${,items})", "f(p, a, b)"),
        ("f(${items,}p)", "f(a, b, p)"),
        ("f(p${,items,}q)", "f(p, a, b, q)"),
        ("f(p${,empty})", "f(p)"),
        ("f(${empty,}p${,empty,})", "f(p)"),
        ("say $dollar", "say $name"),
    ],
)
def test_substitution(template, expected):
    assert CodeTemplate(template).format(ENV) == expected


def test_every_line_of_every_item_is_indented():
    text = CodeTemplate("  $lines").format(lines=["one\ntwo", "three"])
    assert text == "  one\n  two\n  three"


@pytest.mark.parametrize(
    ("template", "message"),
    [("ok\n$nope", "line 2 .* unknown key 'nope'"), ("${name", "brace"), ("cost: $ 5", "expected")],
)
def test_a_bad_template_is_an_error(template, message):
    with pytest.raises(TemplateError, match=message):
        CodeTemplate(template).format(ENV)
