r"""Fill the holes of a code template. Each kernel's frame, loops and ops go through this function.

`env[key]` is a string or a list of strings, and `key in env` asks first. A key is made of letters,
digits and underscores.

- `$key` and `${key}` become the string, or the list joined with ", ".
- If only white space comes before the hole on its line of the template, a list goes in one item a
  line. Every line that goes in after the first, blank or of a string too, gets that white space.
- `${,key}` adds ", " before, `${key,}` after and `${,key,}` both, unless it is an empty list.
- What goes in is not searched for holes again.
- Raise TemplateError for an unknown key, or for a $ that starts no hole.

>>> print(fill_template("f(x${,more}) {\n  $body\n}", {"more": ["y", "z"], "body": ["a;", "b;"]}))
f(x, y, z) {
  a;
  b;
}
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random
from typing import Any

from minifuser.codegen.template import fill_template
from minifuser_course.cases import (
    call_case,
    program_case,
)
from minifuser_course.exercise import Case, Exercise

_PIECES = ["$a", "${a}", "${,b}", "${b,}", "${,b,}", "$b", "$a_2", "\n", "\n  ", "  ", ";", "{"]
_TEXTS: list[Any] = ["x", "", "x\ny", "x\n\ny", "$b", "\\1", [], ["p"], ["p", "q"], ["p\n  q", "r"]]


def cases(random: Random) -> Iterator[Case]:
    for _ in range(1500):
        pieces = random.choices(_PIECES, k=random.randint(1, 5))
        template = "".join(pieces) + random.choice([*[""] * 20, "$", "${a", "$c"])
        env = {key: random.choice(_TEXTS) for key in ("a", "b", "a_2") if key in template}
        yield call_case(fill_template, template, env)
    text = "np.tanh(x) / np.exp(x).sum(1, keepdims=True)"
    yield program_case("template_formatting", random, text, x=(3, 37))


EXERCISE = Exercise(
    "template_formatting",
    7,
    "medium",
    __doc__,
    (
        "`re.sub` takes a function, calls it for each match, and never looks at what it returns.",
        "Let the pattern match a lone $ too, so that your function can raise for it.",
        "`template.rfind('\\n', 0, match.start()) + 1` is where the hole's line starts.",
    ),
    fill_template,
    cases,
    tools=("re", "TemplateError"),
)
