from minifuser.display.links import repeats_by_step
from minifuser_tui.programs import Request


def test_a_mask_that_the_fuser_computes_again_is_not_taken_for_a_merged_repeat():
    compilation = Request("gpt2", schedule="cpu").load().compilation()
    *_, before, fused = compilation.steps
    assert any(each.reason == "repeated" for each in fused.decisions)
    repeats = repeats_by_step(compilation)
    assert repeats[fused] == repeats[before] != {}
