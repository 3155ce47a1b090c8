import minifuser as mf
from compare import noise
from minifuser.display.schedules import folded, marked_lines, slides_of
from minifuser.display.text import format_schedules
from minifuser.display.times import step_times
from minifuser.loops import as_one_step, split


def marked(before, after):
    return [str(line) for line in marked_lines(before, after)]


def test_a_line_that_is_only_indented_further_is_no_change():
    assert marked(["for i:", "  a"], ["for j:", "  for i:", "    a"]) == [
        "+ for j:",
        "    for i:",
        "      a",
    ]


def test_a_removed_line_stays_in_place_and_lines_up_with_what_follows():
    assert marked(["for i:", "  a", "  b", "end"], ["for j:", "  for i:", "    c", "    b"]) == [
        "+ for j:",
        "    for i:",
        "-     a",
        "+     c",
        "      b",
        "- end",
    ]


def test_a_removed_line_with_nothing_in_its_place_stays_in_its_loop():
    before = ["for i:", "  a", "  b", "end"]
    assert marked(before, ["for j:", "  for i:", "    a", "  end"])[3] == "-     b"


def test_folding_keeps_the_changes_their_loops_and_the_comments():
    def loops(last):
        return ["for i:", "  # One.", *["  a"] * 4, "  for r:", "    e", last]

    assert [str(line) for line in folded(marked_lines(loops("    f"), loops("    g")))] == [
        "  for i:",
        "    # One.",
        "    ...  # 4 lines as before",
        "    for r:",
        "      e",
        "-     f",
        "+     g",
    ]
    unchanged = marked_lines(loops("    f"), loops("    f"))
    assert folded(unchanged) == unchanged


def test_each_slide_holds_its_own_steps_lines_and_the_first_has_no_marks():
    (kernel,) = mf.explain(lambda x: x - x.sum(1, keepdims=True), noise(512, 1024)).kernels
    slides = slides_of(kernel)
    assert {line.mark for line in (*slides[0].loops, *slides[0].opencl)} == {" "}
    for slide, step in zip(slides, kernel.steps, strict=True):
        assert [line.text for line in slide.loops if line.mark != "-"] == step.loops.splitlines()
        assert "\n".join(line.text for line in slide.opencl) in step.source
    assert any(line.mark == "+" for line in slides[1].loops)


def test_the_report_names_the_steps_without_lowering_them():
    compilation = mf.explain(lambda x: x * 2, noise(9))
    (kernel,), lines = compilation.kernels, str(compilation).splitlines()
    at = lines.index(f"  steps     {', '.join(step.name for step in kernel.steps)}")
    assert lines[at + 1].startswith("  variant")
    assert not any({"loops", "_source"} & set(vars(step._kernel)) for step in kernel.steps)


def test_a_users_control_codes_do_not_reach_the_terminal():
    def schedule(nest):
        return as_one_step(nest, split(nest, "i", 4), "my\nstep\x1b[2J", "Because\x07")

    jitted = mf.jit(lambda x: x * 2, options=mf.Options(replace={"schedule": schedule}))
    compilation = mf.explain(jitted, noise(9))
    assert "step 1: my step?[2J\n  Because?\n" in format_schedules(compilation)
    assert "naive, my step?[2J\n" in str(compilation)


def test_a_steps_worth_is_against_the_step_before_and_the_first_that_ran():
    assert [time[:3] for time in step_times([None, 1.2, 0.06, 0.059, 0.118])] == [
        ("not run", "", ""),
        ("1,200 ms", "", ""),
        ("60 ms", "20x faster", "20x faster"),
        ("59 ms", "no gain", "20x faster"),
        ("118 ms", "2.0x slower", "10x faster"),
    ]
